"""Frozen, validated types: a study, a run, an epoch. No torch."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationInfo,
    model_validator,
)

from bench.core import revisions
from bench.core.durations import as_seconds
from bench.core.identity import FORMAT_1, digest

VOID = -1
MAX_CLASSES = 1024
MAX_IMAGE_PIXELS = 250_000_000
MAX_BANDS = 256
MAX_IMAGE_VALUES = 2_000_000_000  # pixels times bands
SMALLEST_WORKING_SIDE, MAX_WORKING_SIDE = 16, 4096
LOWEST_SCORE = 0.05  # of an object that a model reports at all
MASK_RCNN = "mask_rcnn"  # the one architecture that does not score pixels
# ImageNet's channel statistics on the 0-255 scale. Padding takes the mean colour, which a model sees as zero.
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)
GREY_MEAN, GREY_STD = 114.5, 57.63  # their averages, for bands that are not red, green and blue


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


def _at_most(limit: int) -> AfterValidator:
    """For what users type. Whatever a release has stored opens without a limit."""

    def check(value: int, info: ValidationInfo) -> int:
        if value > limit and not info.context:
            raise ValueError(f"the limit is {limit:,}")
        return value

    return AfterValidator(check)


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _as_numbers(value: Any) -> Any:
    return re.findall(r"[^\s,;]+", value) if isinstance(value, str) else _as_list(value)


def _as_pair(value: Any) -> Any:
    if isinstance(value, str):
        value = re.split(r"\s*[xX×]\s*", value.strip())
    sides = value if isinstance(value, list | tuple) else [value]
    return [*sides, *sides] if len(sides) == 1 else sides


def _true_if_unset(value: Any) -> Any:
    return True if value is None else value


def _label_text(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _spellings(value: Any) -> Any:
    """One id or colour, or a list of colours."""
    return value if isinstance(value, list | tuple) and not all(isinstance(v, int) for v in value) else [value]


def _lower(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


Side = Annotated[int, Field(ge=SMALLEST_WORKING_SIDE, le=MAX_WORKING_SIDE)]
Size = Annotated[tuple[Side, Side], BeforeValidator(_parse_size)]
Count = Annotated[int, Field(ge=1)]
BatchSize = Annotated[Count, _at_most(1024)]
Repeats = Annotated[Count, _at_most(100)]
Epochs = Annotated[Count, _at_most(10_000_000)]
Trials = Annotated[int, _at_most(10_000)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Duration = Annotated[Positive, BeforeValidator(as_seconds)]
Range = Annotated[tuple[Positive, Positive], AfterValidator(_ascending)]
Share = Annotated[float, Field(gt=0, le=0.45)]
Label = Annotated[str, BeforeValidator(_label_text)]
Labels = Annotated[tuple[Label, ...], BeforeValidator(_as_list)]
Spellings = Annotated[tuple[Label, ...], BeforeValidator(_spellings)]
Loss = Annotated[Literal["focal_dice", "cross_entropy"], BeforeValidator(_lower)]
Flip = Annotated[Literal["none", "horizontal", "both"], BeforeValidator(_lower)]
Name = Annotated[str, Field(pattern=r"^\w[\w.+-]*$", max_length=60)]
BandNumber = Annotated[int, Field(ge=1, le=MAX_BANDS)]
SplitName = Annotated[Literal["train", "val", "test"], BeforeValidator(_lower)]
Colour = tuple[int, int, int]
MetricKey = Annotated[str, BeforeValidator(_lower)]
TaskName = Annotated[Literal["semantic", "instance", "panoptic"], BeforeValidator(_lower)]


class Frozen(BaseModel):
    """Defaults are free to change. A new field needs its line in `identity.FORMAT_1`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def from_stored(cls, values: dict[str, Any]) -> Self:
        """Read JSON that any release wrote. A field that it lacks is as in format 1, not at today's default."""
        return cls.model_validate(values, context={"stored": True})

    @model_validator(mode="before")
    @classmethod
    def _fill_stored(cls, values: Any, info: ValidationInfo) -> Any:
        if info.context and isinstance(values, dict):
            return FORMAT_1.get(cls.__name__, {}) | values
        return values


class DataSpec(Frozen):
    """How to read a dataset. Whatever is left out is inferred."""

    path: str | None = None
    layout: str | None = None
    manifest: str | None = None
    images: str | None = None
    masks: str | None = None
    mask_suffix: str | None = None
    region: str | None = None
    bands: Annotated[tuple[BandNumber, ...], BeforeValidator(_as_numbers)] = ()
    class_file: str | None = None
    classes: tuple[str, ...] | dict[str, Spellings] | None = None
    ignore: Labels = ()
    merge: dict[str, Labels] = {}
    void_255: bool | None = None
    lossy_masks: bool | None = None
    object_ids: bool | None = None
    things: Labels = ()
    stuff: Labels = ()
    skip_bad_files: bool = False
    splits: dict[str, SplitName] = {}
    own_splits: bool = True
    group: Annotated[StrictBool | str, BeforeValidator(_true_if_unset)] = True
    similarity: Annotated[float, Field(ge=0.5, le=1)] | None = None
    val_share: Share = 0.15
    test_share: Share = 0.15
    split_seed: int = 0
    size: Size | None = None
    crop: bool = False
    crop_scale: Annotated[float, Field(ge=0.01, le=4)] = 1.0
    pixel_size: Annotated[tuple[Positive, Positive], BeforeValidator(_as_pair)] | None = None
    pixel_unit: Annotated[str, Field(min_length=1, max_length=20)] = "units"
    tolerance: Positive | None = None

    def ignoring(self, labels: Iterable[str]) -> DataSpec:
        return self.model_copy(update={"ignore": (*self.ignore, *labels)})


class Recipe(Frozen):
    epochs: Epochs = 150
    batch_size: BatchSize = 8
    lr: Positive = 1e-3
    weight_decay: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1e-4
    loss: Loss = "focal_dice"
    focal_gamma: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 2.0
    class_weight_power: Annotated[float, Field(ge=0, le=1)] = 0.35
    scoring_lr_factor: Positive = 10.0
    encoder_lr_factor: Positive = 0.2
    patience: Count = 15
    plateau_factor: Annotated[float, Field(gt=0, lt=1)] = 0.5
    plateau_patience: Annotated[int, Field(ge=0)] = 5
    flip: Flip = "horizontal"
    scale: Range = (0.9, 1.15)
    average_weights: bool = True
    crop_size: Size | None = None
    rare_share: Annotated[float, Field(ge=0, le=1)] = 0.33
    epoch_images: Annotated[Count, _at_most(10_000_000)] | None = None
    first_images: Count | None = None
    validation_images: Count | None = None
    loss_stride: Annotated[int, Field(ge=1, le=8)] = 1
    select_by: MetricKey | None = None
    fit_threshold: bool = False

    def changed(self, changes: Mapping[str, Any]) -> Recipe:
        return Recipe.model_validate(self.model_dump() | dict(changes))


class Space(Frozen):
    """What a search may vary. An empty list leaves the recipe's value."""

    lr: Range = (1e-5, 1e-1)
    weight_decay: Range = (1e-3, 0.3)
    loss: tuple[Loss, ...] = ()
    batch_size: tuple[BatchSize, ...] = ()
    flip: tuple[Flip, ...] = ()
    scale: tuple[Range, ...] = ()

    RANGES: ClassVar = ("lr", "weight_decay")

    @property
    def searched(self) -> list[str]:
        """The recipe's fields that it varies."""
        return [name for name in Space.model_fields if getattr(self, name)]


class Search(Space):
    model: str = "unet_small"
    trials: Annotated[Trials, Field(ge=0)] = 30
    epochs: Epochs = 20
    startup_trials: Count = 5
    warmup_epochs: Annotated[int, Field(ge=0)] = 5
    fewest_steps: Annotated[int, Field(ge=0)] = 40
    seed: Annotated[int, Field(ge=0)] = 0
    shrink: Count = 2
    per_model: Annotated[Literal["short", "full", "shared"], BeforeValidator(_lower)] = "short"
    model_trials: Annotated[Trials, Field(ge=2)] = 6
    model_epochs: Epochs = 8


class ModelSpec(Frozen):
    """A built-in architecture, one of smp's with an encoder, or the user's `module:function`."""

    architecture: str
    encoder: str | None = None
    pretrained: bool = False
    options: dict[str, Any] = {}
    size_multiple: Annotated[Count, _at_most(MAX_WORKING_SIDE)] | None = None
    # The rest is filled in by segbench, so that changed code or weights make a new model.
    source_digest: str | None = None  # of the user's module
    inputs_digest: str | None = None  # of the modules that it imports, or of the user's own pretrained weights
    start_digest: str | None = None  # of the checkpoint that it is fine-tuned from
    revision: int = 1

    @property
    def is_users_code(self) -> bool:
        return ":" in self.architecture

    @property
    def takes_pretrained_weights(self) -> bool:
        """From the hub or the user's folder."""
        return self.pretrained and not self.is_users_code and not self.start_digest

    @property
    def without_weights(self) -> ModelSpec:
        """The same network, from scratch."""
        if not self.takes_pretrained_weights:
            return self
        return self.model_copy(update={"pretrained": False, "inputs_digest": None})


def _recipe_changes(changes: dict[str, Any]) -> dict[str, Any]:
    if "select_by" in changes:
        raise ValueError("entries are ranked by one metric, so select_by belongs in the study's own [recipe]")
    return Recipe.model_validate(changes).model_dump(mode="json", include=set(changes))


class EntrySpec(Frozen):
    """A model with its own changes to the study's recipe and working size."""

    model: str
    recipe: Annotated[dict[str, Any], AfterValidator(_recipe_changes)] = {}
    size: Size | None = None


class Study(Frozen):
    models: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    task: TaskName = "semantic"
    race: bool = False
    budget: Duration | None = None
    feature_cache_gb: Annotated[float, Field(ge=0)] = 4.0
    seeds: Repeats = 3
    folds: Repeats = 1
    compare_by: MetricKey | None = None
    final: bool = False
    init: str | None = None
    weights: str | None = None
    checkpoint_seconds: Annotated[float, Field(ge=0)] | None = None
    data: DataSpec = DataSpec()
    recipe: Recipe = Recipe()
    search: Search = Search()
    model: dict[Name, ModelSpec] = {}
    entry: dict[Name, EntrySpec] = {}
    outside: dict[Name, str] = {}

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        if not self.models and not self.entry:
            raise ValueError("'models' is missing or empty; name at least one model, or add an [entry.NAME] table")
        if self.race and not self.budget:
            raise ValueError("a race needs a budget; pass --budget, such as 10m")
        if self.race and (self.folds > 1 or self.outside):
            raise ValueError(
                "a race takes no folds and no outside entries; use an ordinary study, such as --study unet"
            )
        if both := set(self.outside) & {*self.models, *self.model, *self.entry}:
            raise ValueError(f"'{min(both)}' names both a model and an outside entry")
        return self


class Refit(Frozen):
    """A final fit takes the validation images for training too, so it repeats what they chose for an earlier run."""

    run: str
    rates: tuple[float, ...]  # one for each epoch


class RunSpec(Frozen):
    """All that determines one training's result."""

    name: str  # of its entry
    model: ModelSpec
    recipe: Recipe
    data: str  # fingerprint of the content, labels, split and working size
    seed: int = 0
    fold: int = 0
    trial: str | None = None
    shrink: int = 1  # trains on images this many times smaller than the working size
    validation_size: tuple[int, int] | None = None  # if its comparison validates at another size than it trains at
    size: tuple[int, int] | None = None  # in a race, what its candidate's images are resized to from the working size
    init: str | None = None  # the run whose best weights it starts from
    refit: Refit | None = None
    task: TaskName = "semantic"
    revision: int = Field(default_factory=lambda: revisions.TRAINING)

    @property
    def key(self) -> str:
        return f"{self.name}-{digest(self)}"

    @property
    def family(self) -> str:
        """Shared by the runs that differ only in seed and fold."""
        return digest(self.model_copy(update={"seed": 0, "fold": 0}))

    @property
    def starts_trained(self) -> bool:
        return bool(self.init or self.model.start_digest)

    @property
    def layout(self) -> str:
        """A race's candidate's size, for people."""
        size, crop = ("{}×{}".format(*shape) if shape else "" for shape in (self.size, self.recipe.crop_size))
        return f"{size} in crops of {crop}" if crop else size

    def starts_as(self, trial: RunSpec) -> bool:
        """Whether this run would first repeat every step of `trial`. No step depends on the epochs still to come."""
        cut_short = self.recipe.changed({"epochs": min(self.recipe.epochs, trial.recipe.epochs)})
        return self.model_copy(update={"recipe": cut_short, "trial": trial.trial}) == trial


class LabelClass(Frozen):
    name: str
    code: int  # the value in the dataset's masks: an id, or a colour packed as 0xRRGGBB
    colour: Colour


class Encoding(Frozen):
    """A dataset's classes and how its masks spell them."""

    kind: Literal["grey", "palette", "colour"]
    classes: tuple[LabelClass, ...]
    things: tuple[int, ...] = ()  # the classes whose objects a task tells apart; the others are stuff

    @property
    def names(self) -> list[str]:
        return [label.name for label in self.classes]

    @property
    def stuff(self) -> list[int]:
        return sorted(set(range(len(self.classes))) - set(self.things))


class ObjectSizes(Frozen):
    """Of the training objects, as a model sees them. A side is the square root of an area."""

    small_side: float
    usual_side: float
    large_side: float
    usual_count: float  # in an input of the working size


class Bands(Frozen):
    """How images that are not ordinary photos become a model's channels."""

    counts: tuple[int, ...]  # the bands that an image may have: one number, or 1 and 3 where grey and RGB are mixed
    used: tuple[BandNumber, ...]  # one for each channel
    low: tuple[float, ...]  # for each channel, the value that becomes 0
    high: tuple[float, ...]  # and the one that becomes 255
    deep: bool = True  # those are for images of more than 8 bits
    no_data: float | None = None
    files: tuple[str, ...] = ()  # what marks each band's file, if images came as several


def channels_of(bands: Bands | None) -> int:
    return len(bands.used) if bands else 3


def neutral(channels: int) -> tuple[float, ...]:
    """The pixel that a model sees as zero."""
    return MEAN if channels == 3 else (GREY_MEAN,) * channels


def padding_for(bands: Bands | None) -> tuple[int, ...]:
    return tuple(round(level) for level in neutral(channels_of(bands)))


class Term(Frozen):
    """A label as the dataset had it, before any merge."""

    code: int
    name: str | None  # None if no class file named it
    label: int | None  # the class that it became; None for void


class Provenance(Frozen):
    """What a model learnt from. Images are known by their marks; see `data.marks`."""

    trained_on: tuple[str, ...]
    selected_on: tuple[str, ...]
    terms: tuple[Term, ...]
    object_ids: bool | None = None  # as the study stated it


class ModelCard(Frozen):
    """What a checkpoint says of itself."""

    name: str
    model: ModelSpec
    encoding: Encoding
    size: tuple[int, int]
    crop: bool = False  # trained on tiles of the images, at `scale`
    scale: float = 1.0  # by which a typical training image was resized
    bands: Bands | None = None  # None for ordinary photos
    region: str | None = None  # as the dataset called its masks of the pixels that count
    task: TaskName = "semantic"
    objects: ObjectSizes | None = None  # for a task that finds them
    has_threshold: bool = False  # a binary model whose weights include one that validation chose
    provenance: Provenance | None = None  # format 1 has none

    @model_validator(mode="before")
    @classmethod
    def _read_format_1_white(cls, values: Any) -> Any:
        """It had one level that deep images were scaled from, beside 8-bit ones."""
        if isinstance(values, dict) and "white" in values:
            values = dict(values)
            if white := values.pop("white"):
                values["bands"] = Bands(counts=(1, 3), used=(1, 2, 3), low=(0,) * 3, high=(white,) * 3)
        return values

    @property
    def channels(self) -> int:
        return channels_of(self.bands)


@dataclass(frozen=True)
class Limit:
    """Where a job pauses its run. It is no part of the run's id: but for `scored_by`, it changes no result."""

    steps: int | None = None  # counted from the run's start
    deadline: float | None = None  # by time.time(), which other processes and machines share
    scored_by: float | None = None  # for a race: the epoch under way ends early, to be validated by this time

    def is_reached(self, steps: int) -> bool:
        out_of_steps = self.steps is not None and steps >= self.steps
        return out_of_steps or (self.deadline is not None and time.time() >= self.deadline)

    def leaves(self, seconds: float) -> bool:
        return self.scored_by is None or time.time() + seconds < self.scored_by


NO_LIMIT = Limit()


@dataclass(frozen=True)
class Epoch:
    epoch: int  # counted from 1; 0 is for the weights that a run was given to start from
    train_loss: float
    val_loss: float | None  # not every model can give one
    score: float  # on validation, by the metric that selects; higher is better
    metrics: dict[str, float]  # every validation metric that has a value, by key
    lr: float
    seconds: float
