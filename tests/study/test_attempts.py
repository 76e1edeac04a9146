"""Which runs a command trains, and which of them start afresh."""

import pytest

from bench.core.spec import ModelSpec, Recipe, RunSpec
from bench.store.history import Store
from bench.store.project import Project
from bench.study.attempts import due


@pytest.mark.parametrize(
    ("stored", "rerun", "expected"),
    [
        # Each run is its status, with a * if a --rerun made it.
        ("complete running paused failed diverged", False, "skip resume resume resume new"),
        ("complete running paused failed diverged", True, "new new new new new"),
        ("complete* running* waiting* failed* complete", True, "skip resume resume new new"),
        ("complete* failed*", True, "new new"),
        ("complete* running*", False, "skip resume"),
    ],
)
def test_what_is_due(tmp_path, monkeypatch, stored, rerun, expected):
    monkeypatch.setattr(Project, "has_checkpoint", lambda *_: True)
    store, specs = Store(Project.at(tmp_path), create=True), []
    for seed, status in enumerate(stored.split()):
        specs.append(RunSpec(name="a", model=ModelSpec(architecture="a"), recipe=Recipe(), data="", seed=seed))
        store.add_attempts(specs[-1:], rerun=1 if "*" in status else None)
        store.update_run(specs[-1].key, status=status.strip("*"))
    found = due(specs, store, rerun)
    fates = ["new" if s in found.need_new_attempts else "resume" if s in found.specs else "skip" for s in specs]
    assert fates == expected.split()
