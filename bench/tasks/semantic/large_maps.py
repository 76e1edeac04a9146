"""Label a GeoTIFF of any size, in stripes that each fit into memory."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from bench.core.spec import VOID, ModelCard
from bench.data.images.geometry import Shape, scaled
from bench.tasks.semantic import maps
from bench.tasks.semantic.outputs import Output
from bench.tasks.semantic.predictor import Predictor, Scores

BYTES_OF_A_ROW_OF_TILES = 100_000_000
MOSAIC_FROM = 2  # times a training image's side
MOST_PIXELS_READ_WHOLE = 1 << 24


class Columns(NamedTuple):
    kept: slice
    read: slice  # with the context that the model needs on either side


def is_large(shape: Shape, card: ModelCard, tile: bool | None) -> bool:
    """A map keeps its scale, so one that covers more ground than a training image is tiled unless the user objects."""
    if card.crop or tile:
        return math.prod(shape) > MOST_PIXELS_READ_WHOLE
    return tile is None and max(side * card.scale / own for side, own in zip(shape, card.size)) > MOSAIC_FROM


def _stripes(width: int, card: ModelCard, with_probabilities: bool) -> Iterator[Columns]:
    rows = max(card.size[0] * card.scale, maps.BLOCK * with_probabilities)  # that are held, for each column of the map
    margin = math.ceil(card.size[1] / 2 / card.scale)
    affordable = BYTES_OF_A_ROW_OF_TILES / (4 * max(len(card.encoding.classes), card.channels) * rows)
    step = math.ceil(max(affordable, 2 * margin) / maps.BLOCK) * maps.BLOCK
    for left in range(0, width, step):
        yield Columns(
            slice(left, min(width, left + step)), slice(max(0, left - margin), min(width, left + step + margin))
        )


def write_large_map(predictor: Predictor, source: Any, output: Output, advance: Callable[[float], None]) -> None:
    """`advance` gets the share that is done."""
    card, shape, grid = predictor.card, source.shape, maps.grid_of(source)
    alpha_is_a_band = bool(card.bands and source.count in card.bands.counts)
    with ExitStack() as files:
        classes = files.enter_context(maps.class_map(output.mask, shape, grid, card.encoding, output.as_ids))
        shares = [
            files.enter_context(maps.probability_map(f, shape, grid, card.encoding)) for f in output.probabilities
        ]
        for kept, read in _stripes(shape[1], card, bool(shares)):
            own = shape[0], read.stop - read.start
            stripe = maps.Stripe(source, read, scaled(own, card.scale), card.bands)
            inside = slice(kept.start - read.start, kept.stop - read.start)
            for part in predictor.parts(Scores(predictor.blended_rows(stripe), stripe.shape, own), bool(shares)):
                valid = maps.has_data(source, part.rows, kept, alpha_is_a_band)
                labels = part.labels[:, inside]
                classes.add(labels if valid is None else np.where(valid, labels, VOID), kept.start)
                if part.probabilities is not None:
                    values = part.probabilities[:, :, inside]
                    shares[0].add(values if valid is None else np.where(valid, values, np.nan), kept.start)
                advance((kept.start + (kept.stop - kept.start) * part.rows.stop / shape[0]) / shape[1])
