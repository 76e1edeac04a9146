"""Checkpoints: safetensors files, with no pickled code, that carry all that is needed to use the model."""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from bench.core.errors import InputError
from bench.core.files import replacing
from bench.core.spec import ModelCard
from bench.store.project import CHECKPOINT_KEY

FORMAT = 2


class Stored(NamedTuple):
    tensors: dict[str, Tensor]
    details: dict[str, Any]
    format: int


class _Header(BaseModel):
    format: int
    kind: str
    channels_last: list[str]
    details: dict[str, Any]
    crc32: int  # of the tensors
    details_crc32: int | None = None  # format 1 has none


def _details_checksum(details: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(details, sort_keys=True).encode())


def _checksum(tensors: dict[str, Tensor]) -> int:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, total)
    return total


def write_tensors(file: Path, kind: str, tensors: dict[str, Tensor], details: dict[str, Any]) -> None:
    # Channels-last tensors are written as they lie in memory; reordering VGG's would take longer than the write.
    turned = sorted(name for name, tensor in tensors.items() if tensor.dim() == 4 and not tensor.is_contiguous())
    plain, seen = {}, set()
    for name, tensor in tensors.items():
        tensor = (tensor.permute(0, 2, 3, 1) if name in turned else tensor).detach().cpu().contiguous()
        memory = tensor.untyped_storage().data_ptr()
        plain[name] = tensor.clone() if memory in seen else tensor  # safetensors refuses tied weights
        seen.add(memory)
    header = {"format": FORMAT, "kind": kind, "channels_last": turned, "crc32": _checksum(plain), "details": details}
    header["details_crc32"] = _details_checksum(details)
    try:
        with replacing(file, durable=True) as scratch:
            save_file(plain, scratch, {CHECKPOINT_KEY: json.dumps(header)})
    except SafetensorError as error:
        raise OSError(f"cannot write {file}: {error}") from None


def read_tensors(file: Path, kind: str) -> Stored:
    if not file.is_file():
        raise InputError(f"There is no checkpoint at {file}. The `checkpoint` column of results.csv lists them.")
    try:
        with safe_open(file, "pt") as stored:
            fields = json.loads((stored.metadata() or {})[CHECKPOINT_KEY])
            if fields["format"] > FORMAT:
                raise InputError(f"{file} was written by a newer segbench. Upgrade to read it.")
            header = _Header.model_validate(fields)
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        turned_back = {name: tensors[name].permute(0, 3, 1, 2) for name in header.channels_last}
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(f"{file} is damaged, or is not a segbench checkpoint.") from None
    if header.kind != kind:
        raise InputError(f"{file} holds {header.kind} state, not {kind} state. Use the run's best.safetensors.")
    if header.crc32 != _checksum(tensors) or header.details_crc32 not in (None, _details_checksum(header.details)):
        raise InputError(f"{file} is damaged: its checksum does not match.")
    return Stored(tensors | turned_back, header.details, header.format)


def save_model(file: Path, card: ModelCard, weights: dict[str, Tensor]) -> None:
    write_tensors(file, "model", weights, card.model_dump(mode="json"))
