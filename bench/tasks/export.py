"""Write a checkpoint as ONNX, and check the file against PyTorch before keeping it."""

import importlib.util
import logging
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.errors import InputError, RunError
from bench.core.files import replacing
from bench.core.seals import may_replace, seal_in_place
from bench.core.spec import MASK_RCNN, Bands, ModelCard
from bench.data.images.scaling import to_model_scale
from bench.models.build import Segmenter
from bench.tasks.objects.bottom_up import BottomUp
from bench.tasks.objects.grouping import Maps
from bench.tasks.semantic.predictor import threshold_shift

TOLERANCE = 1e-3  # of the largest score
SHARE_ALLOWED_OUTSIDE = 0.01  # rounding can move a maximum, which max unpooling turns into a local jump


class _FromPixels(nn.Module):
    def __init__(self, model: Segmenter, card: ModelCard) -> None:
        super().__init__()
        self.model, self.bottom_up = model, BottomUp(card) if card.objects else None
        self.shift = threshold_shift(model, card)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        outputs = self.model(image.permute(0, 3, 1, 2).float())
        return (
            self.bottom_up.maps(outputs)
            if self.bottom_up
            else (outputs if self.shift is None else outputs + self.shift[:, None, None],)
        )


class _FromBands(nn.Module):
    """Takes all of an image's bands as they are stored, and picks and scales them as training did."""

    used: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, model: _FromPixels, bands: Bands) -> None:
        super().__init__()
        self.model, self.no_data = model, bands.no_data
        self.register_buffer("used", torch.tensor(bands.used) - 1)
        self.register_buffer("low", torch.tensor(bands.low, dtype=torch.float32))
        self.register_buffer("high", torch.tensor(bands.high, dtype=torch.float32))

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.model(to_model_scale(image.index_select(3, self.used), self.low, self.high, self.no_data, torch))


@dataclass(frozen=True)
class Exported:
    difference: float  # the largest from PyTorch, as a share of the largest score
    fixed_size: tuple[int, int] | None  # None if the file takes any size
    has_objects: bool  # its scores are then followed by maps, which are still to be grouped
    weights_file: Path | None  # beside it, for a model too large for one ONNX file


def export_onnx(model: Segmenter, card: ModelCard, file: Path) -> Exported:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError("Export needs the `export` extra: pip install '.[export]' in segbench's folder.")
    if card.model.architecture == MASK_RCNN:
        raise InputError(
            f"{card.name} is a Mask R-CNN, the one architecture that cannot be exported. Use `segbench predict` or "
            "bench.load_model, or export any other model of the study."
        )
    if not may_replace(file):
        raise InputError(
            f"{file} exists, and is not an unchanged export of this version of segbench. Move or delete it, or name "
            "another file with --out."
        )
    if _weights_file(file).exists() and not file.exists():
        raise InputError(f"{_weights_file(file)} may be in the way of this model's weights. Name another --out.")
    if not model.fixed:
        # ONNX cannot express some layers for any size, such as PSPNet's adaptive pooling.
        with suppress(RunError):
            return _export(model, card, file, any_size=True)
    return _export(model, card, file, any_size=False)


def _weights_file(file: Path) -> Path:
    """Where PyTorch puts weights of over 1.5 GB."""
    return file.with_name(f"{file.name}.data")


def _export(model: Segmenter, card: ModelCard, file: Path, any_size: bool) -> Exported:
    from_pixels = _FromPixels(model, card)
    wrapped = (_FromBands(from_pixels, card.bands) if card.bands else from_pixels).eval()
    height, width = card.size
    axes = {0: "batch", 1: "height", 2: "width"} if any_size else {0: "batch"}
    # The example is larger than any stride, since the tracer fixes a size that it sees as 1.
    example = _pixels((2, max(height, 128) + 3, max(width, 128) + 37) if any_size else (2, height, width), card.bands)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                wrapped,
                (example,),
                input_names=["image"],
                output_names=["scores", *(Maps._fields if card.objects else ())],
                dynamic_shapes=(axes,),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise RunError(f"PyTorch cannot export {card.name} to ONNX: {reason}") from None
    assert program
    program.model.metadata_props["segbench"] = card.model_dump_json(exclude={"provenance"})
    checks = [(1, height, width), (3, height + 41, width + 7) if any_size else (3, height, width)]
    with replacing(file) as scratch:
        program.save(scratch, external_data=False)
        seal_in_place(scratch)
        difference = max(_compare(wrapped, scratch, checks, card.bands))
        beside = _weights_file(scratch).replace(_weights_file(file)) if _weights_file(scratch).exists() else None
    return Exported(difference, None if any_size else card.size, bool(card.objects), beside)


def _pixels(shape: tuple[int, int, int], bands: Bands | None) -> Tensor:
    random = np.random.default_rng(0)
    if not bands:
        return torch.from_numpy(random.integers(256, size=(*shape, 3), dtype=np.uint8))
    values = np.zeros((*shape, bands.counts[-1]), np.float32)
    shares = random.uniform(-0.2, 1.2, (*shape, len(bands.used)))
    values[..., np.subtract(bands.used, 1)] = bands.low + shares * np.subtract(bands.high, bands.low)
    values[:, 0, :2] = [[np.nan], [np.inf if bands.no_data is None else bands.no_data]]
    return torch.from_numpy(values)


def _compare(model: nn.Module, file: Path, shapes: list[tuple[int, int, int]], bands: Bands | None) -> list[float]:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    differences = []
    for number, shape in enumerate(shapes):
        pixels = _pixels(shape, bands)
        with torch.no_grad():
            expected = [output.numpy() for output in model(pixels)]
        try:
            if number == 0:
                session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
            actual = session.run(None, {"image": pixels.numpy()})
            shares = (np.abs(own - right).ravel() / np.abs(right).max() for own, right in zip(actual, expected))
            difference = np.concatenate(list(shares))
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise RunError(f"The exported model fails on a batch of {shape}, so it was not kept: {error}") from None
        if not (difference <= TOLERANCE).mean() >= 1 - SHARE_ALLOWED_OUTSIDE:
            raise RunError(f"The exported model differs from PyTorch by {difference.max():.2%}, so it was not kept.")
        differences.append(float(difference.max()))
    return differences
