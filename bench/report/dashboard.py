"""What optuna-dashboard shows beyond the searches' scores: pictures, and the benchmark's runs."""

import tempfile
import warnings
from pathlib import Path

import optuna
from optuna.artifacts import FileSystemArtifactStore, get_all_artifact_meta, upload_artifact
from optuna.trial import TrialState
from PIL import Image

from bench.core.spec import Encoding
from bench.store.history import Store
from bench.store.records import ComparisonRecord, Run, Status
from bench.tasks import TASKS
from bench.tasks.base import Metric
from bench.tasks.chosen_metrics import shown_for
from bench.tasks.pictures import Pictures


def open_study(store: Store, name: str, selects: Metric) -> optuna.Study:
    study = optuna.create_study(storage=store.optuna, study_name=name, direction="maximize", load_if_exists=True)
    if not study.metric_names:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            study.set_metric_names([f"validation {selects.title}"])
    return study


def annotate(store: Store, trial_id: int, run: Run, encoding: Encoding) -> None:
    """Attach a run's id, fate and picture to its trial, which Optuna allows only before the trial ends."""
    store.optuna.set_trial_user_attr(trial_id, "run", run.id)
    if run.cause:
        store.optuna.set_trial_user_attr(trial_id, run.status.value, run.cause)
    arrays, trial = store.arrays(run.id, "pictures"), store.optuna.get_trial(trial_id)
    if not arrays or get_all_artifact_meta(trial, storage=store.optuna):
        return
    task = TASKS[run.spec.task]
    pictures = Pictures.from_arrays(arrays, task.compares)
    store.project.artifacts.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "image-prediction-truth.png"
        Image.fromarray(pictures.by_image[pictures.examples[0]].side_by_side(task, encoding)).save(file)
        artifacts = FileSystemArtifactStore(store.project.artifacts)
        upload_artifact(artifact_store=artifacts, file_path=str(file), study_or_trial=trial, storage=store.optuna)


def show_runs(store: Store, comparison: ComparisonRecord, runs: list[Run]) -> None:
    """Mirror finished benchmark runs as the trials of one more study, so that their curves can be browsed too."""
    name = f"{comparison.study}/benchmark/{comparison.id}"
    study = open_study(store, name, shown_for(comparison.settings, comparison.encoding).selects)
    study_id = store.optuna.get_study_id_from_name(name)
    shown = {trial.user_attrs.get("run"): trial for trial in study.get_trials(deepcopy=False)}
    for run in runs:
        if run.id in shown and shown[run.id].state.is_finished():
            continue
        curve = {epoch.epoch: epoch.score for epoch in store.curve(run.id)}
        if run.id in shown:
            trial_id = store.optuna.get_trial_id_from_study_id_trial_number(study_id, shown[run.id].number)
        else:
            changes = store.entries(comparison.id)[run.spec.name].changes
            settings = run.spec.recipe.model_dump(mode="json", include={*comparison.settings.search.searched, *changes})
            details = {"run": run.id, "model": run.spec.name, "seed": run.spec.seed, **settings}
            template = optuna.trial.create_trial(
                state=TrialState.RUNNING, user_attrs=details, intermediate_values=curve
            )
            trial_id = store.optuna.create_new_trial(study_id, template)
        annotate(store, trial_id, run, comparison.encoding)
        if run.status is not Status.DIVERGED and curve:
            state = TrialState.COMPLETE if run.status is Status.COMPLETE else TrialState.PRUNED  # as in a race
            store.optuna.set_trial_state_values(trial_id, state, [max(curve.values())])
        else:
            store.optuna.set_trial_state_values(trial_id, TrialState.FAIL)
