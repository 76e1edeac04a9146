"""Write a predictor's masks for the images of a plan."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench.core.errors import InputError
from bench.core.files import write_whole
from bench.core.seals import sealed
from bench.core.spec import VOID, ModelCard
from bench.core.threads import in_threads
from bench.data.images.arrays import sides_of_tiff
from bench.data.images.geometry import Shape
from bench.data.images.photos import DECODE_ERRORS
from bench.data.images.pixels import read_picture
from bench.data.images.source import ImageSource
from bench.data.pairs import read_region
from bench.tasks.semantic.enlarge import Part, joined_labels
from bench.tasks.semantic.outputs import Output, Plan, refuse_unless_ours
from bench.tasks.semantic.painting import numbered, overlay, to_image
from bench.tasks.semantic.predictor import Predictor, Scores


@dataclass
class Written:
    masks: list[Path] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def write_masks(predictor: Predictor, plan: Plan, advance: Callable[[float, float], None]) -> Written:
    written, total = Written(unreadable=list(plan.incomplete), notes=plan.notes), len(plan.outputs)
    is_large = [_is_a_large_map(output, predictor) for output in plan.outputs]
    ordinary = [output for output, large in zip(plan.outputs, is_large) if not large]
    scores = predictor.score_files([page for output in ordinary for page in output.pages])
    labelled = ((output, _label(output, list(islice(scores, len(output.pages))), predictor)) for output in ordinary)
    results = chain(
        in_threads(lambda item: _write(*item, predictor.card), labelled, ahead=2),
        (
            _write_large_map(output, predictor, written.notes, lambda share, at=at: advance(at + share, total))  # type: ignore[misc]
            for at, output in enumerate(compress(plan.outputs, is_large), len(ordinary))
        ),
    )
    for done, result in enumerate(results, 1):
        if isinstance(result, InputError):
            written.unreadable.append(str(result))
        else:
            written.masks.append(result)
        advance(done, total)
    return written


class _Labelled(NamedTuple):
    pages: list[NDArray]
    grid: dict[str, Any]  # of a map


def _label(output: Output, pages: list[Scores | InputError], predictor: Predictor) -> _Labelled | InputError:
    """Probabilities are written on the way, since they may be too large to hold."""
    labelled = []
    for page, (source, scores) in enumerate(zip(output.pages, pages)):
        if isinstance(scores, InputError):
            return scores
        try:
            grid, valid = _place_of(output, source, scores.shape, predictor.card)
        except DECODE_ERRORS as error:
            return InputError(f"Cannot use {source}: {error}")
        parts = predictor.parts(scores, bool(output.probabilities))
        if output.probabilities:
            parts = _saving(parts, output.probabilities[page], scores.shape, grid, valid, predictor.card)
        labels = joined_labels(parts, scores.shape)
        labelled.append(labels if valid is None else np.where(valid, labels, VOID))
    return _Labelled(labelled, grid)


def _place_of(
    output: Output, source: ImageSource, shape: Shape, card: ModelCard
) -> tuple[dict[str, Any], NDArray | None]:
    """A map's grid, and the pixels that count if some do not."""
    inside = read_region(output.region, shape, source.page) if output.region else None
    if not output.is_map:
        return {}, inside
    from bench.tasks.semantic import maps

    for file in source.files:  # of several bands' files, one with the finest grid
        with maps.opened(file) as opened:
            if opened.shape == shape:
                alpha_is_a_band = bool(card.bands and opened.count in card.bands.counts)
                valid = maps.has_data(opened, slice(0, shape[0]), slice(0, shape[1]), alpha_is_a_band)
                return maps.grid_of(opened), inside if valid is None else valid if inside is None else valid & inside
    raise ValueError("its grid is not that of its pixels")


def _saving(
    parts: Iterable[Part], file: Path, shape: Shape, grid: dict[str, Any], valid: NDArray | None, card: ModelCard
) -> Iterator[Part]:
    from bench.tasks.semantic import maps

    with maps.probability_map(file, shape, grid, card.encoding) as target:
        for part in parts:
            assert part.probabilities is not None
            target.add(
                part.probabilities if valid is None else np.where(valid[part.rows], part.probabilities, np.nan), 0
            )
            yield part


def _write(output: Output, labelled: _Labelled | InputError, card: ModelCard) -> Path | InputError:
    if isinstance(labelled, InputError):
        return labelled
    pages, grid = labelled
    if output.is_map:
        from bench.tasks.semantic import maps

        with maps.class_map(output.mask, pages[0].shape, grid, card.encoding, output.as_ids) as target:
            target.add(pages[0])
    else:
        encoding = numbered(card.encoding) if output.as_ids else card.encoding
        save_pages([to_image(labels, encoding) for labels in pages], output.mask)
    for source, labels, file in zip(output.pages, pages, output.overlays):
        blended = overlay(read_picture(source, None, card.bands), labels, card.encoding)
        save(Image.fromarray(blended), file, format="JPEG", quality=90)
    return output.mask


def _is_a_large_map(output: Output, predictor: Predictor) -> bool:
    if not output.is_map or output.pages[0].more_bands or output.region:
        return False
    from bench.tasks.semantic import large_maps

    with suppress(*DECODE_ERRORS):  # reading it whole names the cause
        return large_maps.is_large(sides_of_tiff(output.pages[0].file), predictor.card, predictor.tile)
    return False


def _write_large_map(
    output: Output, predictor: Predictor, notes: list[str], advance: Callable[[float], None]
) -> Path | InputError:
    from bench.tasks.semantic import large_maps, maps

    try:
        with maps.opened(output.pages[0].file) as source:
            large_maps.write_large_map(predictor, source, output, advance)
    except (ValueError, maps.Unreadable) as error:
        return InputError(f"Cannot read {output.pages[0]}: {error}")
    notes.append(
        f"{output.name} was tiled at the training scale" + ", and has no overlay" * bool(output.overlays) + "."
    )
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
