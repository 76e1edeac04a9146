"""Where a project folder keeps things. The database stores no path to it, so the folder can move."""

from dataclasses import dataclass, field
from pathlib import Path

from bench.core.files import PARTIAL, delete

# In a resume state: the weights, their average, the best so far, and AdamW's two moments.
COPIES_OF_WEIGHTS = 5
CHECKPOINT_KEY = "segbench"  # in the metadata of a safetensors file


@dataclass(frozen=True)
class Project:
    root: Path
    storage: str | None = field(default=None, repr=False)  # may hold a password

    @classmethod
    def at(cls, out: str | Path, storage: str | None = None) -> Project:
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
    def decoded_on_demand(self) -> Path:
        return self.cache / "images"

    @property
    def features(self) -> Path:
        return self.cache / "features"

    @property
    def splits(self) -> Path:
        return self.studies / "splits"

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

    def error_log(self, run_id: str) -> Path:
        return self.runs / run_id / "error.txt"

    def has_checkpoint(self, run_id: str) -> bool:
        """Whether the file is there, has its whole length, and is one of segbench's."""
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(self.checkpoint(run_id), "numpy") as stored:
                return CHECKPOINT_KEY in (stored.metadata() or {})
        except FileNotFoundError, SafetensorError:
            return False

    def drop_resume_state(self, run_id: str) -> None:
        for path in [*(self.runs / run_id).glob(f"{PARTIAL}*"), self.resume_state(run_id)]:
            delete(path)
