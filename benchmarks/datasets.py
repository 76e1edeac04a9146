"""The datasets that recipes and tuning are measured on. All but the demo are folders of those names, in one folder."""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from bench.study.options import Options

NAMES = ("demo", "football", "camvid", "nuclei")


def options_for(name: str, data: Path, scratch: Path) -> Options:
    common = Options("unet", out=scratch / name, quiet=True)
    match name:
        case "football":
            return replace(common, study="football", data=data / name, size="64x128")
        case "camvid":
            return replace(common, study="camvid", data=data / name, size="96x128")
        case "nuclei":
            return replace(common, data=data / name, size="128x128")
    return common


def measure_each(
    parser: argparse.ArgumentParser, default: Sequence[str], measure: Callable[[str, Options, argparse.Namespace], None]
) -> None:
    """Add the options that choose datasets, read the command line, and measure on each."""
    parser.add_argument("data", type=Path)
    parser.add_argument("--datasets", nargs="+", choices=NAMES, default=default)
    parser.add_argument("--out", type=Path, help="keep the studies here, so that the command can be resumed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.datasets:
            measure(name, options_for(name, options.data, options.out or Path(scratch)), options)
