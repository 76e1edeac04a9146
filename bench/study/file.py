"""Load a study file, with the command line's changes, into a validated plan."""

import difflib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from bench.core.errors import InputError, unknown
from bench.core.spec import EntrySpec, ModelSpec, Recipe, Study
from bench.data.tables import read_text
from bench.models.catalogue import BUILT_IN
from bench.store.project import Project

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the studies inside the package; a checkout has them beside it.
BUILT_IN_STUDIES = _PACKAGE / "studies" if (_PACKAGE / "studies").is_dir() else _PACKAGE.parent / "studies"
NAMED_BY_USER = ("model", "entry", "outside", "classes", "merge", "options")  # tables whose keys keep their letter case


@dataclass(frozen=True)
class LoadedStudy:
    name: str
    folder: Path  # which the file's relative paths start from
    spec: Study
    models: dict[str, ModelSpec]  # every model that the study can name
    entries: dict[str, EntrySpec]  # every entry that it can name: its own, and each model as it is
    full_trial_epochs: int  # before --epochs capped them

    def changed(self, tables: dict[str, Any]) -> LoadedStudy:
        spec = validate(merged(self.spec.model_dump(), tables), self.name)
        own = {
            name: self.entries[name].model_copy(update={"recipe": entry.recipe}) for name, entry in spec.entry.items()
        }
        return replace(self, spec=spec, entries=self.entries | own)

    def path(self, written: str) -> Path:
        return (self.folder / Path(written).expanduser()).resolve()

    @property
    def weights(self) -> Path | None:
        return self.path(self.spec.weights) if self.spec.weights else None


def find_study(study: str | Path, project: Project) -> Path:
    if str(study).lower().endswith(".toml") or Path(study).name != str(study):
        if not Path(study).expanduser().is_file():
            raise InputError(f"The study file {study} does not exist.")
        return Path(study).expanduser().resolve()
    known = {
        file.stem.lower(): file for folder in (BUILT_IN_STUDIES, project.studies) for file in folder.glob("*.toml")
    }
    if str(study).lower() not in known:
        raise unknown("study", str(study), sorted(known))
    return known[str(study).lower()]


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is TOML or else plain text."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes KEY=VALUE, such as recipe.loss=cross_entropy, not '{text}'.")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except ValueError, RecursionError:
        return key.strip(), value.strip()


def _normalised(table: Mapping[str, Any], keep_keys: bool = False) -> dict[str, Any]:
    result = {}
    for written, value in table.items():
        key = written if keep_keys else written.strip().lower().replace("-", "_")
        if key in result:
            raise InputError(f"The study sets '{key}' twice, in different spellings.")
        result[key] = (
            _normalised(value, not keep_keys and key in NAMED_BY_USER) if isinstance(value, Mapping) else value
        )
    return result


def merged(base: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return result


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """{'recipe.lr': 1} gives {'recipe': {'lr': 1}}."""
    result: dict[str, Any] = {}
    for key, value in settings.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        result = merged(result, _normalised(value))
    return result


def validate(table: dict[str, Any], source: str) -> Study:
    try:
        return Study.model_validate(table)
    except ValidationError as error:
        raise InputError(f"{source}: " + "; ".join(dict.fromkeys(map(_explain, error.errors())))) from None


def _keys(model: type[BaseModel] = Study, prefix: str = "") -> list[str]:
    keys = []
    for name, field in model.model_fields.items():
        inner = field.annotation
        keys += (
            _keys(inner, f"{name}.") if isinstance(inner, type) and issubclass(inner, BaseModel) else [prefix + name]
        )
    return keys


def _keys_near(key: str) -> list[str]:
    """The keys that may have been meant. Under a table that the user named, they depend on that name."""
    table, _, rest = key.partition(".")
    prefix = f"{table}.{rest.partition('.')[0]}."
    if table == "model":
        return _keys(ModelSpec, prefix)
    if table == "entry":
        return _keys(EntrySpec, prefix) + _keys(Recipe, f"{prefix}recipe.")
    return _keys()


def _explain(problem: Any) -> str:
    key = ".".join(str(part) for part in problem["loc"] if isinstance(part, str) and "[" not in part)
    if problem["type"] == "extra_forbidden":
        known = _keys_near(key)
        close = [k for k in known if k.endswith(f".{key.rpartition('.')[2]}")] or difflib.get_close_matches(
            key, known, n=1
        )
        return f"unknown key '{key}'" + (f" (did you mean '{close[0]}'?)" if close else "")
    reason = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        return f"'{key}' is missing or incomplete"
    return f"{key} = {problem['input']!r}: {reason[0].lower()}{reason[1:]}" if key else reason


def read_table(file: Path) -> dict[str, Any]:
    try:
        return _normalised(tomllib.loads(read_text(file)))
    except RecursionError:
        raise InputError(f"{file} is nested too deeply.") from None
    except ValueError as error:
        raise InputError(
            f"{file} is not valid TOML: {error}. Text needs straight quotes, paths forward slashes, numbers a decimal "
            "point, and a title a leading #."
        ) from None


def load_study(file: Path, settings: Mapping[str, Any], epochs: int | None = None) -> LoadedStudy:
    """`settings` override the file, by dotted key.

    Before them, its [objects] table applies for a task that has objects, and its [demo] table if there is no dataset.
    """
    table, changes = read_table(file), nested(settings)
    demo, for_objects = table.pop("demo", None), table.pop("objects", None)
    if isinstance(for_objects, dict) and validate(merged(table, changes), file.name).task != "semantic":
        table = merged(table, for_objects)
    if not validate(merged(table, changes), file.name).data.path:
        if not isinstance(demo, dict):
            raise InputError(f"The study '{file.stem}' needs a dataset. Pass --data PATH.")
        table = merged(table, demo)
    table = merged(table, changes)
    uncapped = validate(table, file.name)
    spec = uncapped if epochs is None else validate(merged(table, _epoch_caps(uncapped, epochs)), file.name)
    models = {name: built_in.spec for name, built_in in BUILT_IN.items()} | spec.model
    own = {
        name: entry.model_copy(update={"model": known_name(entry.model, models)}) for name, entry in spec.entry.items()
    }
    entries = {name: EntrySpec(model=name) for name in models} | own
    compared = tuple(dict.fromkeys([*(known_name(name, entries) for name in spec.models), *own]))
    search = spec.search.model_copy(update={"model": known_name(spec.search.model, models)})
    spec = spec.model_copy(update={"models": compared, "search": search})
    return LoadedStudy(file.stem, file.parent, spec, models, entries, uncapped.search.epochs)


def _epoch_caps(study: Study, epochs: int) -> dict[str, Any]:
    """--epochs sets the recipe's, and shortens any trial or entry that would be longer."""
    caps: dict[str, Any] = {"recipe": {"epochs": epochs}}
    if epochs > 0:  # otherwise the message is about the recipe alone
        caps["search"] = {key: min(epochs, getattr(study.search, key)) for key in ("epochs", "model_epochs")}
        longer = [name for name, entry in study.entry.items() if entry.recipe.get("epochs", 0) > epochs]
        caps["entry"] = {name: {"recipe": {"epochs": epochs}} for name in longer}
    return caps


def known_name(written: str, known: Mapping[str, object]) -> str:
    """The model or entry that is meant, in whatever letter case it was written."""
    folded = {name.lower(): name for name in known}
    if written not in known and written.strip().lower() not in folded:
        raise unknown("model", written, known)
    return written if written in known else folded[written.strip().lower()]
