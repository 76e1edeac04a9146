"""segbench: tune, train and fairly compare segmentation models."""

from typing import TYPE_CHECKING, Any

from bench.core.errors import InputError, RunError

if TYPE_CHECKING:
    from bench.api import check, evaluate, export_model, load_model, load_results, predict_files, run_study, score_masks

__all__ = [
    "InputError",
    "RunError",
    "check",
    "evaluate",
    "export_model",
    "load_model",
    "load_results",
    "predict_files",
    "run_study",
    "score_masks",
]


def __getattr__(name: str) -> Any:
    """The functions load on first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'bench' has no attribute '{name}'")
    from bench import api

    return getattr(api, name)
