"""The benchmark: every model with every seed, one seed after another so that a whole comparison comes early."""

from collections import Counter
from collections.abc import Callable

from bench.jobs import Train
from bench.score import Predictions, read_predictions
from bench.session import Session
from bench.spec import ModelSpec, Recipe, RunSpec, digest
from bench.store.records import UNFINISHED, Row


def run_specs(session: Session, recipes: dict[str, Recipe]) -> list[RunSpec]:
    study = session.study.spec
    return [
        session.run_spec(model, recipe, seed=seed, fold=fold)
        for seed in range(study.seeds)
        for fold in range(study.folds)
        for model, recipe in recipes.items()
    ]


def specs_left(session: Session, specs: list[RunSpec], rerun: bool) -> list[RunSpec]:
    latest = [session.store.latest_attempt(spec) for spec in specs]
    # Repeating an interrupted --rerun finishes it, instead of starting yet another.
    if rerun and not any(run and run.attempt > 1 and run.status in ("waiting", "running") for run in latest):
        return specs
    return [spec for spec, run in zip(specs, latest) if not run or run.status != "complete"]


class Benchmark:
    def __init__(self, session: Session, specs: list[RunSpec], rerun: bool, round_done: Callable[[], None]) -> None:
        """`round_done` is called when all models have ended one seed and others remain."""
        self.session, self.round_done, self.total = session, round_done, len(specs)
        self.queue = specs_left(session, specs, rerun)
        self.open = Counter((spec.seed, spec.fold) for spec in self.queue)
        latest = [session.store.latest_attempt(spec) for spec in self.queue]
        session.store.add_attempts(s for s, run in zip(self.queue, latest) if not run or run.status not in UNFINISHED)

    def next_job(self) -> Train | None:
        return self.session.job(self.session.store.runs(key=self.queue.pop(0).key)[-1]) if self.queue else None

    def finished(self, run: Row) -> None:
        replicate = (run.spec["seed"], run.spec["fold"])
        self.open[replicate] -= 1
        if not self.open[replicate] and self.open.total():
            self.round_done()

    def progress(self) -> tuple[int, int]:
        return self.total - self.open.total(), self.total


def cost_key(session: Session, model: str, recipe: Recipe) -> str:
    classes = len(session.dataset.reader.encoding.classes)
    return digest(session.study.models[model], classes, session.dataset.size, recipe.batch_size, recipe.average_weights)


def measure_costs(session: Session, comparison: str) -> None:
    """Measure each finished model that has not been measured. Nothing else may be running."""
    store = session.store
    for entry in store.entries(comparison):
        if entry.cost and not store.cost(entry.cost):
            runs = [run for run in store.standing_runs(entry.family) if run.status == "complete"]
            if kept := [run for run in runs if session.project.checkpoint(run.id).exists()]:
                try:
                    measured = session.call("measure", kept[0].id, Recipe.model_validate(kept[0].spec["recipe"]))
                except Exception as error:
                    session.fail(f"{entry.model}: its latency and memory could not be measured: {error}")
                else:
                    store.save_cost(entry.cost, **measured)


def read_outside_entries(session: Session) -> dict[str, Predictions]:
    test = session.held_out
    pairs, shapes = [sample.pair for sample in test.samples], [sample.shape for sample in test.samples]
    folders = session.study.spec.outside
    return {
        name: read_predictions(session.study.path(path), pairs, shapes, test.reader) for name, path in folders.items()
    }


def score_outside_entry(session: Session, comparison: str, name: str, predictions: Predictions) -> None:
    model = ModelSpec(architecture="outside", source_digest=predictions.fingerprint)
    spec, store = RunSpec(name=name, model=model, recipe=Recipe(), data=session.data_id), session.store
    if not store.latest_attempt(spec):
        store.add_attempts([spec])
    if store.runs(key=spec.key)[-1].status != "complete":
        store.finish_run(spec.key, "complete", 0, None, **session.held_out.score(predictions))
    store.save_entry(comparison, name, family=spec.family, tuning="outside", seeds=1)
