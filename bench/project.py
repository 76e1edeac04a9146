"""Where a project folder keeps things. The database stores no path to it, so the folder can move."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bench.files import PARTIAL

# In a resume state: the weights, their average, the best so far, and AdamW's two moments.
COPIES_OF_WEIGHTS = 5


@dataclass(frozen=True)
class Project:
    root: Path
    storage: str | None = field(default=None, repr=False)  # may hold a password

    @classmethod
    def at(cls, out: str | Path, storage: str | None = None) -> "Project":
        return cls(Path(out).expanduser().resolve(), storage)

    @property
    def studies(self) -> Path:
        return self.root / "studies"

    @property
    def database(self) -> Path:
        return self.studies / "bench.db"

    @property
    def runs(self) -> Path:
        return self.studies / "runs"

    @property
    def cache(self) -> Path:
        return self.studies / "cache"

    @property
    def artifacts(self) -> Path:
        return self.studies / "artifacts"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    def stored_path(self, path: Path) -> str:
        """Relative if it lies inside the project, so that it moves with it."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def lock(self, name: str) -> Path:
        return self.studies / "locks" / f"{name}.lock"

    def checkpoint(self, run_id: str) -> Path:
        return self.runs / run_id / "best.safetensors"

    def resume_state(self, run_id: str) -> Path:
        return self.runs / run_id / "resume.safetensors"

    def drop_resume_state(self, run_id: str) -> None:
        self.resume_state(run_id).unlink(missing_ok=True)
        for scratch in (self.runs / run_id).glob(f"{PARTIAL}*"):
            shutil.rmtree(scratch, ignore_errors=True)
        with suppress(OSError):
            (self.runs / run_id).rmdir()  # only a trial's is empty by now
