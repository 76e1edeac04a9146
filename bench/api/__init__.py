"""The Python interface. The command line calls these same functions.

Each imports what it needs when it is called, so that none pays for another's libraries.
"""

from bench.api.datasets import check, score_masks
from bench.api.models import evaluate, export_model, load_model, predict_files
from bench.api.studies import load_results, run_study

__all__ = [
    "check",
    "evaluate",
    "export_model",
    "load_model",
    "load_results",
    "predict_files",
    "run_study",
    "score_masks",
]
