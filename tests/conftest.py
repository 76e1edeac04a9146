import os
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SEGBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("SEGBENCH_STORAGE", None)


@pytest.fixture(scope="session", autouse=True)
def warm_workers():
    from warm_workers import IDLE, WarmExecutor

    with mock.patch("loky.ProcessPoolExecutor", WarmExecutor):
        yield
    for executor in IDLE:
        executor.shutdown(kill_workers=True)


@pytest.fixture
def blank_charts(monkeypatch):
    """For tests that look at no chart. Rendering them takes longer than a toy study trains."""
    monkeypatch.setattr("bench.report.style.png", lambda chart: b"")


@pytest.fixture
def toy(tmp_path):
    from support import ToyProject

    return ToyProject(tmp_path)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A finished study that tests only read, or copy."""
    from support import ToyProject

    project = ToyProject(tmp_path_factory.mktemp("finished"))
    project.output = project.run(*project.FULL, env={})
    return project
