"""Digests of the user's code and weights behind a model, found without importing that code or torch."""

import ast
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import all_suffixes
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import InputError
from bench.core.files import cache_home, stamp, write_whole
from bench.core.identity import digest
from bench.core.spec import ModelSpec
from bench.models.weights import PUBLISHED_SHA256, files_in_folder


class CodeDigests(NamedTuple):
    module: str | None
    imports: str | None  # None if it imports nothing but libraries


def code_digests(model: ModelSpec, folder: Path) -> CodeDigests:
    """Follows imports through the module's own package and the user's other code, but not into libraries."""
    name = model.architecture.partition(":")[0]
    places = [folder, *map(Path, sys.path)]
    if not (file := _find(name, places)):
        return CodeDigests(None, None)  # an import hook may yet provide it; if not, the check before training says so
    own_package, users_places = name.partition(".")[0], [folder, *(p for p in places if not _holds_libraries(p))]
    files: dict[str, Path] = {}
    waiting = [name]
    while waiting:
        module = waiting.pop()
        package = module.partition(".")[0]
        if not module or module in files or (package == "bench" != own_package):
            continue
        waiting.append(module.rpartition(".")[0])  # importing a module runs its package's __init__.py
        if found := _find(module, places if package == own_package else users_places):
            files[module] = found
            waiting += _imported_by(module, found)
    imports = {module: _short_hash(found) for module, found in files.items() if module != name and found.stat().st_size}
    return CodeDigests(_short_hash(file), digest(imports) if imports else None)


def _short_hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:12]


def _holds_libraries(place: Path) -> bool:
    homes = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(place.is_relative_to(home) for home in homes)


def _find(module: str, places: list[Path]) -> Path | None:
    for place in places:
        stem = place.joinpath(*module.split("."))
        for file in (stem / "__init__.py", *(stem.parent / f"{stem.name}{suffix}" for suffix in all_suffixes())):
            if file.is_file():
                return file
    return None


def _imported_by(module: str, file: Path) -> Iterator[str]:
    """Every module that it may import, wherever the statement stands."""
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError, ValueError:  # compiled, or broken; importing it will say which
        return
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(tree):
        for name in _names_in(node):
            with suppress(ImportError):  # a relative import that leads out of its package
                yield resolve_name(name, package)


def _names_in(node: ast.AST) -> list[str]:
    """As written, so with leading dots if relative."""
    match node:
        case ast.Import(names=aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module=module, names=aliases, level=level):
            source = "." * level + (module or "")
            prefix = f"{source}." if module else source
            return [source, *(prefix + alias.name for alias in aliases)]  # each name may be a module too
        case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
            return [name] if ast.unparse(function).endswith(("import_module", "__import__")) else []
    return []


def weights_digest(model: ModelSpec, folder: Path) -> str | None:
    """None for a true copy of a built-in model's weights, which gives the same results as the hub's."""
    hashes = sorted({_remembered_hash(file) for file in files_in_folder(model, folder)} - PUBLISHED_SHA256)
    return digest(hashes) if hashes else None


def _remembered_hash(file: Path) -> str:
    """Reading VGG's weights would take as long as all the rest of a command that has nothing to train."""
    memo = cache_home() / "weights" / digest(str(file), stamp(file))
    with suppress(OSError):
        return memo.read_text()
    try:
        with file.open("rb") as content:
            found = hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    with suppress(OSError):  # a cache that is full or read-only only costs time
        write_whole(memo, found.encode())
    return found
