"""Checkpoints: safetensors files, with no pickled code, that carry all that is needed to use the model."""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from bench.core.errors import InputError
from bench.core.files import replacing
from bench.core.spec import ModelCard
from bench.store.cards import FORMAT, details_checksum, not_a_checkpoint, read_header
from bench.store.project import CHECKPOINT_KEY


class Stored(NamedTuple):
    tensors: dict[str, Tensor]
    details: dict[str, Any]
    format: int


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
    header["details_crc32"] = details_checksum(details)
    try:
        with replacing(file, durable=True) as scratch:
            save_file(plain, scratch, {CHECKPOINT_KEY: json.dumps(header)})
    except SafetensorError as error:
        raise OSError(f"cannot write {file}: {error}") from None


def read_tensors(file: Path, kind: str) -> Stored:
    header = read_header(file, kind)
    try:
        with safe_open(file, "pt") as stored:
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        turned_back = {name: tensors[name].permute(0, 3, 1, 2) for name in header.channels_last}
    except SafetensorError, KeyError, RuntimeError:
        raise not_a_checkpoint(file) from None
    if header.crc32 != _checksum(tensors):
        raise InputError(f"{file} is damaged: its checksum does not match.")
    return Stored(tensors | turned_back, header.details, header.format)


def save_model(file: Path, card: ModelCard, weights: dict[str, Tensor]) -> None:
    write_tensors(file, "model", weights, card.model_dump(mode="json"))
