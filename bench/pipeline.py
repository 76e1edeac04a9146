"""A study from start to end: check, search, search for each model, benchmark, report."""

import re
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bench import compare, dashboard, plan, tune
from bench.data.check import summarise
from bench.errors import RunError, counted
from bench.project import Project
from bench.report import write_report
from bench.session import Session
from bench.spec import Recipe, digest
from bench.store.database import exists
from bench.store.records import Store


@dataclass
class Pipeline:
    session: Session
    models: list[str]
    rerun: bool
    command: str
    is_demo: bool

    @property
    def id(self) -> str:
        """Runs may share a report if they differ only in what tuning chooses."""
        study = self.session.study
        recipe = study.spec.recipe.model_dump(mode="json", exclude={"lr", "weight_decay"}, exclude_defaults=True)
        return digest(study.name, self.session.data_id, recipe)

    def run(self) -> Path:
        """Returns the report's file. Failed runs are left in the session's `failures`."""
        session, say = self.session, self.session.display.say
        outside = compare.read_outside_entries(session)
        # Runs are shared by content between studies, so the lock covers all work on this data.
        with session.store.exclusive(
            session.dataset.fingerprint, lambda: say("Another command is working on this data here; waiting for it.")
        ):
            work = plan.work_left(session, self.models, self.rerun)
            if work or session.device.startswith("cuda"):
                sizes = plan.check_models(session, work)
                plan.check_disk(session, plan.disk_needed(session, work, sizes))
            if not work:
                say("Everything is already trained.")
            search = tune.shared_search(session)
            self._register(search.name if search else None)
            recipes = self._tune_each(self._tune_shared(search))
            for name, predictions in outside.items():
                compare.score_outside_entry(session, self.id, name, predictions)
            benchmark = compare.Benchmark(session, compare.run_specs(session, recipes), self.rerun, self._publish_early)
            if benchmark.queue:
                say(
                    f"Training {counted(len(benchmark.queue), 'run')} "
                    f"of up to {counted(session.study.spec.recipe.epochs, 'epoch')}."
                )
            session.drain("Benchmark", "runs", [benchmark])
            return self._publish()

    def estimate(self) -> dict[str, Any]:
        session = self.session
        with tempfile.TemporaryDirectory() as scratch:
            if not exists(session.project):  # planning leaves no database behind
                session.store = Store(Project.at(scratch), create=True)
            work = plan.work_left(session, self.models, self.rerun)
        disk = plan.disk_needed(session, work, plan.check_models(session, work))
        seconds = plan.estimate_seconds(session, work)
        return {
            "work": [asdict(item) | {"seconds": time} for item, time in zip(work, seconds)],
            "seconds": sum(seconds) / session.workers.devices_in_use,
            "workers": session.workers.slots,
            "disk_bytes": disk,
            "free_bytes": plan.disk_free(session.project.root),
        }

    def _tune_shared(self, search: tune.Search | None) -> Recipe:
        if not search:
            return self.session.study.spec.recipe
        if search.done < search.budget:
            self.session.display.say(
                f"Searching on {search.model}: {search.budget} trials of up to {search.epochs} epochs."
            )
        self.session.drain("Search", "trials", [search])
        if not (best := search.best()):
            raise RunError(f"The search on {search.model} found no settings: {_why_not(search)}")
        return best

    def _tune_each(self, shared: Recipe) -> dict[str, Recipe]:
        session, study = self.session, self.session.study.spec
        searches = {model: tune.own_search(session, model, shared) for model in self.models}
        own = [search for search in searches.values() if search]
        if any(search.done < search.budget for search in own):
            session.display.say(f"Searching for each model: {own[0].budget} trials of up to {own[0].epochs} epochs.")
        session.drain("Each model's search", "trials", own)
        recipes = {}
        for model, search in searches.items():
            entry: dict[str, Any] = {"tuning": study.search.per_model if study.search.trials else "fixed"}
            if recipe := search.best() if search else shared:
                recipes[model] = recipe
                entry |= {
                    "family": session.run_spec(model, recipe).family,
                    "cost": compare.cost_key(session, model, recipe),
                }
            elif search:
                entry["failure"] = _why_not(search)
                session.fail(f"{model} was not trained: {entry['failure']}")
            session.store.save_entry(self.id, model, search=search and search.name, seeds=study.seeds, **entry)
        return recipes

    def _label(self) -> str:
        dataset, name = self.session.dataset, self.session.study.name
        if self.is_demo:
            return name
        label = re.sub(r"[^\w.+-]+", "-", f"{name}-{dataset.root.name}")
        # Many datasets are called "data". One that is another in both place and content gets a folder of its own.
        for other in self.session.store.comparisons():
            if other.label == label and other.data_path and other.dataset["fingerprint"] != dataset.fingerprint:
                place = self.session.project.root / other.data_path
                if place != dataset.root and place.exists():
                    return f"{label}-{digest(self.session.project.stored_path(dataset.root))[:4]}"
        return label

    def _register(self, search: str | None) -> None:
        session, label = self.session, self._label()
        dataset, test = session.dataset, session.held_out.samples
        known = session.store.comparisons()
        if all(other.id != self.id for other in known) and any(other.label == label for other in known):
            session.display.say(
                "The data or the recipe differs from this study's last run, so this is a new comparison. "
                "The earlier results stay in the database; repeating their command brings their report back."
            )
        facts = summarise(dataset) | {
            "encoding": dataset.reader.encoding.model_dump(mode="json"),
            "test_names": [sample.pair.name for sample in test],
            "test_groups": [sample.group for sample in test],
        }
        session.store.save_comparison(
            id=self.id,
            study=session.study.name,
            label=label,
            data_path=None if self.is_demo else session.project.stored_path(dataset.root),
            dataset=facts,
            settings=session.study.spec.model_dump(mode="json") | {"models": self.models},
            command=self.command,
            search=search,
        )

    def _publish_early(self) -> None:
        self.session.display.say(f"Every model has one more seed in {self._publish()}")

    def _publish(self) -> Path:
        session, store = self.session, self.session.store
        if not session.running:
            compare.measure_costs(session, self.id)
        families = [entry.family for entry in store.entries(self.id) if entry.tuning != "outside"]
        ended = store.runs(family=families, status=["complete", "diverged"])
        dashboard.show_runs(store, f"{session.study.name}/benchmark/{self.id}", ended, session.dataset.reader.encoding)
        return write_report(store, self.id, only_if_changed=True)


def _why_not(search: tune.Search) -> str:
    return search.failed[-1] if search.failed else "every trial diverged; lower the range in search.lr"
