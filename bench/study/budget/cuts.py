"""How far a study is cut to fit its budget. Every cut is the same for all models."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

from bench.core.spec import Study
from bench.data.images.geometry import Shape, scaled

LONG_EPOCH = 400  # images

# In the order in which they are made, which gives up a little of everything before much of anything.
# Seeds come late, since without them no difference can be told from luck.
CUTS: tuple[dict[str, int], ...] = (
    {"epoch_images": LONG_EPOCH, "validation_images": 100},
    {"epochs": 60},
    {"trials": 15, "trial_epochs": 10},
    {"long_side": 384},
    {"epochs": 30, "own_trials": 4, "own_epochs": 5},
    {"long_side": 256},
    {"trials": 6, "trial_epochs": 5},
    {"long_side": 192},
    {"epochs": 15, "own_trials": 3, "own_epochs": 3},
    {"long_side": 128},
    {"trials": 0},
    {"epochs": 8, "long_side": 96},
    {"seeds": 2},
    {"epoch_images": 100, "validation_images": 32},
    {"long_side": 64},
    {"seeds": 1},
    {"epochs": 3},
    {"epoch_images": 32, "validation_images": 8},
    {"epochs": 1},
)


@dataclass(frozen=True)
class Scope:
    """All of a study that a budget may cut."""

    seeds: int
    epochs: int
    epoch_images: int
    validation_images: int
    trials: int
    trial_epochs: int
    own_trials: int
    own_epochs: int
    long_side: int

    @classmethod
    def of(cls, study: Study, size: Shape, training_rows: int, validation_rows: int) -> Scope:
        recipe, search = study.recipe, study.search
        return cls(
            study.seeds,
            recipe.epochs,
            recipe.epoch_images or training_rows,
            min(validation_rows, recipe.validation_images or validation_rows),
            search.trials,
            search.epochs,
            search.model_trials,
            search.model_epochs,
            max(size),
        )

    def and_smaller(self, may_shrink: bool) -> Iterator[Scope]:
        yield (current := self)
        for cut in CUTS:
            lower = {name: min(most, getattr(current, name)) for name, most in cut.items()}
            if not may_shrink:
                lower.pop("long_side", None)
            yield (current := replace(current, **lower))

    def size(self, full: Shape) -> Shape:
        height, width = (max(16, side) for side in scaled(full, self.long_side / max(full)))
        return height, width

    def changes_to(self, study: Study, full: Scope, size: Shape) -> dict[str, Any]:
        """As tables of a study file. An entry's own epochs shrink in proportion."""
        search = {"trials": self.trials, "epochs": self.trial_epochs}
        own_epochs = {name: entry.recipe["epochs"] for name, entry in study.entry.items() if "epochs" in entry.recipe}
        cut = [name for name in ("epoch_images", "validation_images") if getattr(self, name) != getattr(full, name)]
        return {
            "seeds": self.seeds,
            "data": {"size": self.size(size)} if self.long_side != full.long_side else {},
            "recipe": {name: getattr(self, name) for name in ("epochs", *cut)},
            "search": search | {"model_trials": self.own_trials, "model_epochs": self.own_epochs},
            "entry": {
                name: {"recipe": {"epochs": math.ceil(epochs * self.epochs / full.epochs)}}
                for name, epochs in own_epochs.items()
            },
        }

    def described(self, full: Scope, size: Shape) -> list[str]:
        titles = {
            "epoch_images": "images in an epoch",
            "trial_epochs": "epochs of a trial",
            "own_trials": "each model's own trials",
            "own_epochs": "their epochs",
        }
        cuts = []
        for name in (field.name for field in fields(self)):
            before, after = getattr(full, name), getattr(self, name)
            if name == "long_side" and before != after:
                cuts.append("the size from {}×{} to {}×{}".format(*size, *self.size(size)))
            elif after < before and (self.trials or name not in ("trial_epochs", "own_trials", "own_epochs")):
                cuts.append(f"{titles.get(name, name.replace('_', ' '))} from {before:,} to {after:,}")
        return cuts
