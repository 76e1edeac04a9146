"""Write a predictor's masks for the images of a plan."""

import io
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench.core.errors import InputError
from bench.core.files import write_whole
from bench.core.seals import sealed
from bench.core.spec import VOID, ModelCard
from bench.core.threads import Advance, in_threads
from bench.data.images.photos import DECODE_ERRORS
from bench.data.images.pixels import read_picture
from bench.data.pairs import read_region
from bench.tasks.semantic.outputs import Output, Plan, refuse_unless_ours
from bench.tasks.semantic.painting import overlay, to_image
from bench.tasks.semantic.predictor import Predictor


@dataclass
class Written:
    masks: list[Path] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def write_masks(predictor: Predictor, plan: Plan, advance: Advance) -> Written:
    written = Written(unreadable=list(plan.incomplete), notes=plan.notes)
    predictions = predictor.label_files([page for output in plan.outputs for page in output.pages])
    labelled = ((output, list(islice(predictions, len(output.pages)))) for output in plan.outputs)
    for done, result in enumerate(in_threads(lambda item: _write(*item, predictor.card), labelled, ahead=2), 1):
        if isinstance(result, InputError):
            written.unreadable.append(str(result))
        else:
            written.masks.append(result)
        advance(done, len(plan.outputs))
    return written


def _write(output: Output, predictions: list[NDArray | InputError], card: ModelCard) -> Path | InputError:
    pages = []
    for source, labels in zip(output.pages, predictions):
        if isinstance(labels, InputError):
            return labels
        try:
            inside = read_region(output.region, labels.shape, source.page) if output.region else None
        except DECODE_ERRORS as error:
            return InputError(f"Cannot use {source}: {error}")
        pages.append(labels if inside is None else np.where(inside, labels.astype(np.int16), VOID))
    save_pages([to_image(labels, card.encoding) for labels in pages], output.mask)
    for source, labels, file in zip(output.pages, pages, output.overlays):
        blended = overlay(read_picture(source, None, card.bands), labels, card.encoding)
        save(Image.fromarray(blended), file, format="JPEG", quality=90)
    return output.mask


def save_pages(pages: list[Image.Image], file: Path) -> None:
    first, *more = pages
    if more:
        save(first, file, format="TIFF", save_all=True, append_images=more, compression="tiff_adobe_deflate")
    else:
        save(first, file, format="PNG", compress_level=1)


def save(picture: Image.Image, file: Path, **options: Any) -> None:
    content = io.BytesIO()
    picture.save(content, **options)
    refuse_unless_ours(file)  # again: over many images, there was time to correct one
    write_whole(file, sealed(content.getvalue(), file))
