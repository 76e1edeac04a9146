"""What optuna-dashboard shows beyond the searches' scores, and the server itself."""

import errno
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import optuna
from optuna.trial import TrialState
from PIL import Image

from bench.errors import InputError
from bench.scoring import picture_row
from bench.spec import Encoding
from bench.store.records import Row, Store

HOST = "127.0.0.1"  # the dashboard has no login and can delete studies
SHOWN_SETTINGS = ("lr", "weight_decay")


def name_the_metric(study: optuna.Study) -> None:
    if not study.metric_names:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            study.set_metric_names(["validation Dice"])


def _artifacts(store: Store) -> optuna.artifacts.FileSystemArtifactStore:
    return optuna.artifacts.FileSystemArtifactStore(store.project.artifacts)


def annotate(store: Store, study: optuna.Study, trial_id: int, run: Row, encoding: Encoding) -> None:
    """Attach a run's id, fate and picture to its trial, which Optuna allows only before the trial ends."""
    store.optuna.set_trial_user_attr(trial_id, "run", run.id)
    if run.cause:
        store.optuna.set_trial_user_attr(trial_id, run.status, run.cause)
    pictures, trial = store.arrays(run.id, "pictures"), store.optuna.get_trial(trial_id)
    if pictures and not optuna.artifacts.get_all_artifact_meta(trial, storage=store.optuna):
        store.project.artifacts.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "image-prediction-truth.png"
            Image.fromarray(picture_row(pictures, pictures["examples"][0], encoding)).save(file)
            optuna.artifacts.upload_artifact(
                artifact_store=_artifacts(store), file_path=str(file), study_or_trial=trial, storage=store.optuna
            )


def show_runs(store: Store, name: str, runs: list[Row], encoding: Encoding) -> None:
    """Mirror finished benchmark runs as the trials of one more study, so that their curves can be browsed too."""
    study = optuna.create_study(storage=store.optuna, study_name=name, direction="maximize", load_if_exists=True)
    name_the_metric(study)
    study_id = store.optuna.get_study_id_from_name(name)
    shown = {trial.user_attrs.get("run"): trial for trial in study.get_trials(deepcopy=False)}
    for run in runs:
        if run.id in shown and shown[run.id].state.is_finished():
            continue
        curve = {epoch.epoch: epoch.val_dice for epoch in store.epochs([run.id])}
        if run.id in shown:
            trial_id = store.optuna.get_trial_id_from_study_id_trial_number(study_id, shown[run.id].number)
        else:
            details = {"run": run.id, "model": run.spec["name"], "seed": run.spec["seed"]}
            details |= {setting: run.spec["recipe"][setting] for setting in SHOWN_SETTINGS}
            template = optuna.trial.create_trial(
                state=TrialState.RUNNING, user_attrs=details, intermediate_values=curve
            )
            trial_id = store.optuna.create_new_trial(study_id, template)
        annotate(store, study, trial_id, run, encoding)
        if run.status == "complete":
            store.optuna.set_trial_state_values(trial_id, TrialState.COMPLETE, [max(curve.values())])
        else:
            store.optuna.set_trial_state_values(trial_id, TrialState.FAIL)


def serve(store: Store, port: int, announce: Callable[[str], None]) -> None:
    from socketserver import ThreadingMixIn
    from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

    import optuna_dashboard

    class Server(ThreadingMixIn, WSGIServer):
        daemon_threads = True

    class QuietHandler(WSGIRequestHandler):
        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            """The page polls, which would fill the terminal."""

    application = optuna_dashboard.wsgi(store.optuna, artifact_store=_artifacts(store))
    try:
        server = make_server(HOST, port, application, Server, QuietHandler)
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise InputError(f"Port {port} {reason}. Choose another with --port.") from None
    with server:
        announce(f"http://{HOST}:{server.server_port}/")
        server.serve_forever()
