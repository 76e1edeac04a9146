"""Recover the labels of masks whose edges were blurred, by JPEG or by smooth resizing."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bench.data.masks.raw import GREY_TO_COLOUR, RawMask, channels, histogram, levels_apart

TOLERANCE = 24  # levels that compression moves a flat area by
FLAT_RANGE = 10
FLAT_WINDOW = 5
MIN_FLAT_PIXELS = 12
SAMPLED_PIXELS = 4096


def has_blended_edges(mask: RawMask, values: NDArray, solid: NDArray) -> bool:
    """Whether a lossless mask was smoothed: many of its `values` are thin, and lie between their neighbours'."""
    thin = np.setdiff1d(values, solid)
    if len(thin) < max(2, len(values) / 3) or (mask.kind == "grey" and not 2 * TOLERANCE < values.max() < 256):
        return False
    rows, columns = np.nonzero(np.isin(mask.values[1:-1, 1:-1], thin))
    step, colours = 1 + len(rows) // SAMPLED_PIXELS, mask.colours
    around = channels(np.stack([colours[rows[::step] + y, columns[::step] + x] for y, x in np.ndindex(3, 3)]))
    centre = around[4]
    lies_between = ((around.min(0) < centre) & (centre < around.max(0))).any(-1)
    return bool(lies_between.sum() > len(lies_between) / 2)


def flat_colours(mask: RawMask) -> dict[int, int]:
    """The colours of areas away from any edge, with their pixel counts. Only these can be labels."""
    from scipy import ndimage

    colours = mask.colours
    _refuse_close_ids(colours, mask.lossy)
    planes = mask.values[..., None] if mask.kind == "grey" else channels(colours)
    window = (FLAT_WINDOW, FLAT_WINDOW, 1)
    spread = ndimage.maximum_filter(planes, window) - ndimage.minimum_filter(planes, window)
    values, counts = histogram(colours[spread.max(-1) <= FLAT_RANGE])
    return cluster(dict(zip(values.tolist(), counts.tolist())))


def _refuse_close_ids(colours: NDArray, compressed: bool) -> None:
    """Within one JPEG, a label's even 8×8 blocks all decode alike. Two close values are therefore two labels."""
    rows, columns = colours.shape[0] // 8, colours.shape[1] // 8
    blocks = colours[: rows * 8, : columns * 8].reshape(rows, 8, columns, 8)
    even = blocks[:, 0, :, 0][(blocks == blocks[:, :1, :, :1]).all((1, 3))]
    values, counts = np.unique(even, return_counts=True)
    common = values[(counts >= max(4, 0.03 * len(even))) & (values % GREY_TO_COLOUR == 0)] & 255
    if compressed and (np.diff(common) <= TOLERANCE).any():
        raise ValueError(
            f"it is a JPEG with grey ids {common.tolist()}, too close to survive compression; save the masks as PNG"
        )


def cluster(counts: dict[int, int]) -> dict[int, int]:
    """Fold each colour into a commoner one within the tolerance."""
    peaks: Counter[int] = Counter()
    for colour in sorted(counts, key=lambda colour: (-counts[colour], colour)):
        near = (peak for peak in peaks if levels_apart(peak, colour) <= TOLERANCE)
        peaks[next(near, colour)] += counts[colour]
    return dict(peaks)


def anchors(flat: dict[int, int], stated: list[int]) -> tuple[int, ...]:
    """The dataset's true label colours: those stated, and any flat colour that is none of them."""
    # Stated colours outrank all measured ones, so that they absorb their blurred versions.
    preferred = [*stated, 0, 0xFFFFFF]
    peaks = cluster(flat | {colour: (1 << 60) + flat.get(colour, 0) for colour in preferred})
    found = [colour for colour, count in peaks.items() if count % (1 << 60) >= MIN_FLAT_PIXELS]
    return tuple(sorted({*stated, *found}))


def snap(mask: RawMask, labels: tuple[int, ...]) -> RawMask:
    """Give each pixel the nearest of the true label colours."""
    colours = mask.colours
    distinct, index = np.unique(colours, return_inverse=True)
    seen, true = channels(distinct).astype(np.float32), channels(np.array(labels)).astype(np.float32)
    nearest = np.array(labels, np.uint32)[((true**2).sum(1) - 2 * seen @ true.T).argmin(1)]
    snapped = nearest[index].reshape(colours.shape)
    if all(colour % GREY_TO_COLOUR == 0 for colour in labels):
        return replace(mask, kind="grey", values=snapped.astype(np.uint8), palette=None)
    return replace(mask, kind="colour", values=snapped, palette=None)
