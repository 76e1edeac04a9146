"""Read what a checkpoint says of itself, without torch and without trusting it."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from bench.core.errors import InputError
from bench.core.spec import MAX_WORKING_SIDE, ModelCard, ModelSpec
from bench.store.project import CHECKPOINT_KEY

FORMAT = 2
# With these options, smp and timm would fetch or read weights, which the checkpoint's then replace.
WEIGHT_OPTIONS = ("encoder_weights", "weights", "pretrained", "checkpoint_path", "cache_dir")
MARK = re.compile(r"\w+(\.\w+\.[0-9a-f]{32})?")


class Header(BaseModel):
    format: int
    kind: str
    channels_last: list[str]
    details: dict[str, Any]
    crc32: int  # of the tensors
    details_crc32: int | None = None  # format 1 has none


def details_checksum(details: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(details, sort_keys=True).encode())


def not_a_checkpoint(file: Path) -> InputError:
    return InputError(f"{file} is damaged, or is not a segbench checkpoint.")


def read_header(file: Path, kind: str) -> Header:
    if not file.is_file():
        raise InputError(f"There is no checkpoint at {file}. The `checkpoint` column of results.csv lists them.")
    try:
        with safe_open(file, "numpy") as stored:
            fields = json.loads((stored.metadata() or {})[CHECKPOINT_KEY])
        if fields["format"] > FORMAT:
            raise InputError(f"{file} was written by a newer segbench. Upgrade to read it.")
        header = Header.model_validate(fields)
    except SafetensorError, KeyError, TypeError, ValueError, RecursionError:
        raise not_a_checkpoint(file) from None
    if header.kind != kind:
        raise InputError(f"{file} holds {header.kind} state, not {kind} state. Use the run's best.safetensors.")
    if header.details_crc32 not in (None, details_checksum(header.details)):
        raise InputError(f"{file} is damaged: its checksum does not match.")
    return header


def read_card(file: Path) -> ModelCard:
    try:
        card = ModelCard.from_stored(read_header(file, "model").details)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{file} has a damaged card: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    if problem := _implausible(card):
        raise InputError(f"{file} has a damaged card: {problem}.")
    return card


def _implausible(card: ModelCard) -> str | None:
    labels, bands, past = set(range(len(card.encoding.classes))), card.bands, card.provenance
    if not all(1 <= side <= MAX_WORKING_SIDE for side in (*card.size, card.model.size_multiple or 1)):
        return f"its sizes must lie between 1 and {MAX_WORKING_SIDE:,} pixels"
    if not 0 < card.scale <= MAX_WORKING_SIDE:
        return f"its scale is {card.scale}"
    if not labels or not {*card.encoding.things, *(term.label or 0 for term in (past.terms if past else ()))} <= labels:
        return "classes are missing"
    if not all(0 <= level <= 255 for label in card.encoding.classes for level in label.colour):
        return "a colour lies outside 0 to 255"
    if (card.task != "semantic") != bool(card.objects and card.encoding.things) or (
        card.objects and card.task == "semantic"
    ):
        return "its objects do not agree with its task"
    if card.objects and not all(0 < size < 1e9 for _, size in card.objects):
        return "its objects have no size"
    if bands and not (
        len(bands.used) == len(bands.low) == len(bands.high)
        and max(bands.used, default=1e9) <= max(bands.counts, default=0)
    ):
        return "its bands do not agree with each other"
    if past and not all(map(MARK.fullmatch, (*past.trained_on, *past.selected_on))):
        return "its record of images cannot be read"
    return None


def without_weight_options(model: ModelSpec) -> ModelSpec:
    options = {name: value for name, value in model.options.items() if not name.startswith(WEIGHT_OPTIONS)}
    return model if model.is_users_code else model.model_copy(update={"options": options})
