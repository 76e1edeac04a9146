"""Write files so that a kill or a full disk cannot leave them half done, and tell their size and age."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

PARTIAL = ".partial-"


@contextmanager
def replacing(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block succeeds.

    `durable` also survives a power cut, at the price of waiting for the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=PARTIAL, dir=path.parent))
    try:
        yield scratch / path.name
        if durable:
            with (scratch / path.name).open("rb+") as written:
                os.fsync(written.fileno())
        (scratch / path.name).replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_whole(path: Path, content: bytes) -> None:
    """A quicker `replacing`, for content that is already in memory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(PARTIAL + uuid.uuid4().hex[:8])
    try:
        scratch.write_bytes(content)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def at_or_beside(path: Path, may_replace: Callable[[Path], bool]) -> Path:
    """`path`, or if that must be kept, the first of NAME.new.EXT, NAME.new2.EXT and so on that need not be."""
    if may_replace(path):
        return path
    others = (path.with_stem(f"{path.stem}.new{number if number > 1 else ''}") for number in count(1))
    return next(filter(may_replace, others))


def cache_home() -> Path:
    """The user's cache, which all projects share."""
    import platformdirs

    return Path(os.environ.get("SEGBENCH_CACHE") or platformdirs.user_cache_dir("segbench"))


def stamp(file: Path) -> tuple[int, ...]:
    """Changes with every write: ctime does so even when a tool puts the modification time back."""
    try:
        stat = file.stat()
    except OSError:
        return ()
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino


def bytes_under(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def delete(path: Path) -> None:
    """Remove a file or folder of segbench's, and then its parent if nothing else is in that."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
    with suppress(OSError):
        path.parent.rmdir()


def readable_size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
