"""The options of a study, stated once for the command line, the Python interface and the report's command.

It imports nothing slow, so that help and mistakes are answered at once.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from enum import Enum
from typing import Any

from bench.core.arguments import Labels, PathLike


class Group(Enum):
    WHAT = "what to compare"
    BUDGET = "budget and recipe"
    WHERE = "where it runs"  # these change no result, so the report's command leaves them out


@dataclass(frozen=True)
class Flag:
    """How an option is spelt on the command line. One without a `metavar` is a switch."""

    group: Group
    help: str
    metavar: str | None = None
    type: type = str
    setting: str | None = None  # the key of the study file that it overrides
    repeatable: bool = False
    spelling: str | None = None  # if it is not the option's name
    variable: str | None = None  # of the environment, which the command line falls back on


def _option(default: Any, *flag: Any, **more: Any) -> Any:
    return field(default=default, metadata={"flag": Flag(*flag, **more)})


WHAT, BUDGET, WHERE = Group


@dataclass(frozen=True)
class Options:
    study: PathLike = _option(
        "auto", WHAT, "a built-in study, such as unet, or a .toml file (default: auto, a race)", "NAME"
    )
    data: PathLike | None = _option(None, WHAT, "your dataset; without it, a synthetic demo runs", "PATH")
    task: str | None = _option(None, WHAT, "semantic (the default), instance or panoptic", "TASK", str, "task")
    models: Sequence[str] | str | None = _option(
        None, WHAT, "train only these models or entries; the report keeps every finished one", "A,B"
    )
    rerun: bool = _option(False, WHAT, "train them again; earlier attempts are kept")
    weights: PathLike | None = _option(None, WHAT, "a folder of pretrained weights, in place of the hub", "DIR")
    init: PathLike | None = _option(None, WHAT, "fine-tune this checkpoint, also on new classes", "CHECKPOINT")
    final: bool = _option(False, WHAT, "end by training the winner on training and validation images", setting="final")
    ignore: Labels = _option((), WHAT, "an id, name or R,G,B to leave out; repeatable", "LABEL", repeatable=True)
    settings: Mapping[str, Any] | None = _option(
        None, WHAT, "any key of the study file; repeatable", "KEY=VALUE", repeatable=True, spelling="--set"
    )
    budget: str | float | timedelta | None = _option(
        None, BUDGET, "the time from start to exit, such as 90s, 10m or 1h30m", "TIME"
    )
    trials: int | None = _option(
        None, BUDGET, "trials of the search; 0 skips all tuning and uses --lr", "N", int, "search.trials"
    )
    epochs: int | None = _option(None, BUDGET, "the most epochs of a run; caps trials too", "N", int)
    seeds: int | None = _option(None, BUDGET, "runs of each model", "N", int, "seeds")
    lr: float | None = _option(None, BUDGET, "the learning rate, with --trials 0", "X", float, "recipe.lr")
    size: tuple[int, int] | str | None = _option(None, BUDGET, "the working size", "HxW", str, "data.size")
    batch_size: int | None = _option(None, BUDGET, "images in a step", "N", int, "recipe.batch_size")
    shared_params: bool = _option(False, BUDGET, "give every model the fast model's best settings")
    fit_threshold: bool = _option(
        False, BUDGET, "choose a binary model's threshold on validation", setting="recipe.fit_threshold"
    )
    device: str = _option("auto", WHERE, "auto, cpu, cuda, cuda:N or mps", "D")
    workers: int | None = _option(None, WHERE, "jobs at once (default: one for each GPU)", "N", int)
    ray: str | None = _option(None, WHERE, "run the jobs on this Ray cluster", "ADDRESS")
    out: PathLike = _option(".", WHERE, "the folder of studies/ and reports/ (default: this one)", "DIR")
    storage: str | None = _option(
        None,
        WHERE,
        "a PostgreSQL database in place of studies/bench.db; also SEGBENCH_STORAGE",
        "URL",
        variable="SEGBENCH_STORAGE",
    )
    quiet: bool = False  # for Python only

    def given(self) -> Iterator[tuple[Option, Any]]:
        """The options that are not at their defaults, with their values."""
        for option in OPTIONS.values():
            if (value := getattr(self, option.name)) != option.default:
                yield option, value


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    flag: Flag

    @property
    def spelling(self) -> str:
        return self.flag.spelling or "--" + self.name.replace("_", "-")


OPTIONS = {f.name: Option(f.name, f.default, f.metadata["flag"]) for f in fields(Options) if f.metadata}
