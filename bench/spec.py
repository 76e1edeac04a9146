"""Frozen, validated types: a study, a run, an epoch. No torch."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

VOID = -1
MAX_CLASSES = 1024
MAX_IMAGE_PIXELS = 250_000_000
MAX_WORKING_SIDE = 4096
# ImageNet's channel statistics on the 0-255 scale. Padding takes the mean colour, which a model sees as zero.
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)


def digest(*parts: Any) -> str:
    """A short id for content: equal parts give equal ids, on any machine."""
    text = json.dumps(parts, sort_keys=True, default=lambda model: model.model_dump(mode="json", exclude_defaults=True))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _parse_size(value: Any) -> Any:
    if isinstance(value, int | str):
        match = re.fullmatch(r"\s*(\d+)\s*(?:[xX×*,]\s*(\d+))?\s*", str(value))
        if not match:
            raise ValueError("write it as HEIGHTxWIDTH, such as 96x128")
        return match[1], match[2] or match[1]
    return value


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the lower bound first")
    return bounds


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _label_text(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _spellings(value: Any) -> Any:
    """One id or colour, or a list of colours."""
    return value if isinstance(value, list | tuple) and not all(isinstance(v, int) for v in value) else [value]


def _lower(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


Side = Annotated[int, Field(ge=16, le=MAX_WORKING_SIDE)]
Size = Annotated[tuple[Side, Side], BeforeValidator(_parse_size)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Range = Annotated[tuple[Positive, Positive], AfterValidator(_ascending)]
Share = Annotated[float, Field(gt=0, le=0.45)]
Label = Annotated[str, BeforeValidator(_label_text)]
Labels = Annotated[tuple[Label, ...], BeforeValidator(_as_list)]
Spellings = Annotated[tuple[Label, ...], BeforeValidator(_spellings)]
Loss = Annotated[Literal["focal_dice", "cross_entropy"], BeforeValidator(_lower)]
Flip = Annotated[Literal["none", "horizontal", "both"], BeforeValidator(_lower)]
Name = Annotated[str, Field(pattern=r"^\w[\w.+-]*$", max_length=60)]
Colour = tuple[int, int, int]


class Frozen(BaseModel):
    """Ids leave out fields at their default, so a new field keeps old ids, and a default must never change."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class DataSpec(Frozen):
    """How to read a dataset. Whatever is left out is inferred."""

    path: str | None = None
    layout: str | None = None
    images: str | None = None
    masks: str | None = None
    mask_suffix: str | None = None
    class_file: str | None = None
    classes: tuple[str, ...] | dict[str, Spellings] | None = None
    ignore: Labels = ()
    merge: dict[str, Labels] = {}
    void_255: bool | None = None
    lossy_masks: bool | None = None
    skip_bad_files: bool = False
    group: str | None = None
    similarity: Annotated[float, Field(ge=0.5, le=1)] | None = None
    val_share: Share = 0.15
    test_share: Share = 0.15
    split_seed: int = 0
    size: Size | None = None
    crop: bool = False


class Recipe(Frozen):
    epochs: Count = 150
    batch_size: Count = 8
    lr: Positive = 1e-3
    weight_decay: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1e-4
    loss: Loss = "focal_dice"
    focal_gamma: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 2.0
    patience: Count = 15
    plateau_factor: Annotated[float, Field(gt=0, lt=1)] = 0.5
    plateau_patience: Annotated[int, Field(ge=0)] = 5
    flip: Flip = "horizontal"
    scale: Range = (0.9, 1.15)
    average_weights: bool = True


class Space(Frozen):
    """What a search may vary. An empty list leaves the recipe's value."""

    lr: Range = (1e-5, 1e-1)
    weight_decay: Range = (1e-5, 1e-2)
    loss: tuple[Loss, ...] = ()
    batch_size: tuple[Count, ...] = ()
    flip: tuple[Flip, ...] = ()
    scale: tuple[Range, ...] = ()


class Search(Space):
    model: str = "unet_small"
    trials: Annotated[int, Field(ge=0)] = 30
    epochs: Count = 20
    startup_trials: Count = 5
    warmup_epochs: Annotated[int, Field(ge=0)] = 5
    seed: Annotated[int, Field(ge=0)] = 0
    shrink: Count = 2
    per_model: Annotated[Literal["short", "full", "shared"], BeforeValidator(_lower)] = "short"
    model_trials: Annotated[int, Field(ge=3)] = 5
    model_epochs: Count = 8


class ModelSpec(Frozen):
    """A built-in architecture, one of smp's with an encoder, or the user's `module:function`."""

    architecture: str
    encoder: str | None = None
    pretrained: bool = False
    options: dict[str, Any] = {}
    size_multiple: Count | None = None
    source_digest: str | None = None  # of the user's module, so that edited code is a new model


class Study(Frozen):
    models: Annotated[tuple[str, ...], BeforeValidator(_as_list), Field(min_length=1)]
    seeds: Count = 3
    folds: Count = 1
    weights: str | None = None
    checkpoint_seconds: Annotated[float, Field(ge=0)] | None = None
    data: DataSpec = DataSpec()
    recipe: Recipe = Recipe()
    search: Search = Search()
    model: dict[Name, ModelSpec] = {}
    outside: dict[Name, str] = {}

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        if both := set(self.outside) & {*self.models, *self.model}:
            raise ValueError(f"'{min(both)}' names both a model and an outside entry")
        return self


class RunSpec(Frozen):
    """All that determines one training's result."""

    name: str
    model: ModelSpec
    recipe: Recipe
    data: str  # fingerprint of the content, labels, split and working size
    seed: int = 0
    fold: int = 0
    trial: str | None = None
    shrink: int = 1  # trains on images this many times smaller than the working size

    @property
    def key(self) -> str:
        return f"{self.name}-{digest(self)}"

    @property
    def family(self) -> str:
        """Shared by the runs that differ only in seed and fold."""
        return digest(self.model_copy(update={"seed": 0, "fold": 0}))


class LabelClass(Frozen):
    name: str
    code: int  # the value in the dataset's masks: an id, or a colour packed as 0xRRGGBB
    colour: Colour


class Encoding(Frozen):
    """A dataset's classes and how its masks spell them."""

    kind: Literal["grey", "palette", "colour"]
    classes: tuple[LabelClass, ...]

    @property
    def names(self) -> list[str]:
        return [label.name for label in self.classes]


class ModelCard(Frozen):
    """What a checkpoint says of itself."""

    name: str
    model: ModelSpec
    encoding: Encoding
    size: tuple[int, int]
    crop: bool = False  # trained on crops at the images' own scale
    scale: float = 1.0  # by which a typical training image was resized
    white: int | None = None  # the level that 16-bit images are scaled from


@dataclass(frozen=True)
class Epoch:
    epoch: int  # counted from 1
    train_loss: float
    val_loss: float
    val_dice: float
    val_miou: float
    lr: float
    seconds: float
