"""Bring a band of any range to the 0 to 255 that models take, unharmed by outliers and missing values."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.spec import GREY_MEAN
from bench.data.images.arrays import Levels
from bench.data.images.geometry import thinned

PERCENTILES = (2, 98)  # of the training images' values, which become 0 and 255
TAIL = 0.25  # of that range: how far beyond it values start to be squeezed
SAMPLED_PIXELS = 1 << 14
QUANTILES = 32
SUMMARY_LENGTH = QUANTILES + 2


def to_model_scale(values: Any, low: Any, high: Any, no_data: float | None, library: Any = np) -> Any:
    """`values` are float32, of NumPy or of torch as `library` says, so that an exported model does the same.

    Beyond the range, values grow only with their logarithm. So rare bright objects still differ from each other, while
    a hot pixel counts for no more than twice the range.
    """
    is_missing = ~library.isfinite(values)
    if no_data is not None:
        is_missing = is_missing | (values == no_data)
    share = library.clip((library.where(is_missing, low, values) - low) / (high - low), -1e4, 1e4)
    inside = library.clip(share, 0, 1)
    beyond = library.sign(share - inside) * TAIL * library.log1p(library.abs(share - inside) / TAIL)
    return library.where(is_missing, GREY_MEAN, 255 * library.clip(inside + beyond, -1, 2))


def scaled_band(band: NDArray, low: float, high: float, no_data: float | None) -> NDArray:
    """As float32. A lookup is several times quicker, and its table serves every image of a dataset."""
    if band.dtype.kind == "u" and band.itemsize <= 2 and band.size > SAMPLED_PIXELS:
        return _table(1 << 8 * band.itemsize, low, high, no_data)[band]
    with np.errstate(over="ignore"):
        return to_model_scale(band.astype(np.float32), low, high, no_data)


@lru_cache(maxsize=64)
def _table(count: int, low: float, high: float, no_data: float | None) -> NDArray:
    with np.errstate(over="ignore"):
        return to_model_scale(np.arange(count, dtype=np.float32), low, high, no_data)


def summarise_bands(levels: Levels) -> NDArray:
    """[bands, SUMMARY_LENGTH]: the lowest and the highest value, and quantiles of those between. NaN if it has none.

    The two extremes stay out of the quantiles, since a fill value or saturation can cover much of an image.
    """
    summary = np.full((levels.bands, SUMMARY_LENGTH), np.nan, np.float32)
    with np.errstate(over="ignore"):
        sample = thinned(levels.values, SAMPLED_PIXELS).reshape(-1, levels.bands).T.astype(np.float32)
    for row, band in zip(summary, sample):
        values = np.sort(band[np.isfinite(band) & (band != np.float32(levels.no_data))])
        if len(values):
            row[:2] = values[0], values[-1]
            between = values[(values > values[0]) & (values < values[-1])]
            if len(between):
                row[2:] = between[((np.arange(QUANTILES) + 0.5) * len(between) / QUANTILES).astype(int)]
    return summary


def robust_range(summaries: Sequence[NDArray] | NDArray) -> tuple[float, float]:
    """From one band's summary for each image."""
    table = np.reshape(summaries, (-1, SUMMARY_LENGTH)).astype(np.float64)
    low = 0.0
    for values, percentiles in ((table[:, 2:], PERCENTILES), (table, (0, 100))):  # the second, for a band of few levels
        if len(known := values[~np.isnan(values)]):
            low, high = np.percentile(known, percentiles, method="nearest").tolist()
            if high > low:
                return low, high
    return low, low + max(1, abs(low))
