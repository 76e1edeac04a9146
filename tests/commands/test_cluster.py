"""A real PostgreSQL server and a real two-node Ray cluster, both on this machine's loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa
from alembic import command, config
from support import FIXTURES, dashboard, segbench, wait_for

import bench
from bench.store.project import Project
from bench.workers import pool
from bench.workers.jobs import Setting

PASSWORD = "s3cret-Pass"


def free_port():
    with closing(socket.create_server(("127.0.0.1", 0))) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def postgres():
    pytest.importorskip("psycopg", reason="the `cluster` extra is not installed")
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("PostgreSQL's server is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *words]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        run("initdb", "-U", "bench", "-A", "scram-sha-256", "--pwfile", f"{folder}/password", "--no-sync")
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}", "start")
        yield f"postgresql://bench:{PASSWORD}@127.0.0.1:{port}/postgres"
        run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture
def cluster(monkeypatch, tmp_path_factory):
    # Even with usage reporting off, a head node without this file asks cloud metadata services where it runs.
    (home := tmp_path_factory.mktemp("home")).joinpath("ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", "")  # it would still report that reporting is off
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # makes Ray use loopback, not look for an address
    pytest.importorskip("ray", reason="the `cluster` extra is not installed")
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    yield cluster, cluster.add_node(**node)
    cluster.shutdown()


def test_a_study_outlives_a_node(postgres, cluster, toy):
    (ray, second_node), engine = cluster, sa.create_engine(postgres)

    def sql(query):
        with engine.connect() as connection:
            return connection.execute(sa.text(query)).all() if sa.inspect(connection).has_table("bench_runs") else []

    toy.add_model("slow", "pause = 0.15")
    words = ("--trials", 8, "--shared-params", "--set", "search.model=slow", "--set", "checkpoint_seconds=0")
    process = toy.start(*words, "--ray", ray.address, "--storage", postgres)
    both_busy = "SELECT 1 FROM bench_runs WHERE status = 'running' HAVING count(*) = 2 AND max(progress) IN (1, 2)"
    wait_for(lambda: process.poll() is not None or sql(both_busy))
    assert process.poll() is None, process.stderr.read()
    ray.remove_node(second_node, allow_graceful=False)
    output = "".join(process.communicate(timeout=200))
    assert process.returncode == 0, output
    states = sql("SELECT state FROM trials JOIN studies USING (study_id) WHERE study_name LIKE '%/search/%'")
    assert len(states) == 8 and {state for (state,) in states} <= {"COMPLETE", "PRUNED"}
    assert toy.csv().status.tolist() == ["complete"] * 2 and not toy.database.exists()
    with dashboard(toy.folder, "--storage", postgres) as get:
        assert len(get("api/studies")["study_summaries"]) == 2
    stored = str(sql("SELECT * FROM bench_comparisons") + sql("SELECT * FROM bench_runs"))
    written = b"".join(file.read_bytes() for file in toy.folder.rglob("*") if file.is_file())
    assert PASSWORD not in output + stored and PASSWORD.encode() not in written


def test_each_job_gets_a_gpu_of_its_own_and_all_are_used(cluster, tmp_path, monkeypatch):
    """The GPUs are only declared. Beside the two nodes without any, one has two, and a core for each."""
    ray, _ = cluster
    ray.add_node(num_cpus=2, num_gpus=2, object_store_memory=100 << 20, node_ip_address="127.0.0.1")

    def first_gpu_of_the_process(job, setting):
        first = os.environ.setdefault("FIRST_GPU", os.environ["CUDA_VISIBLE_DEVICES"])  # as CUDA would keep it
        (job / str(os.getpid())).touch()
        while len(list(job.iterdir())) < 2:  # so both of a round must run at once
            time.sleep(0.02)
        return os.getpid(), first

    monkeypatch.setattr(pool, "perform", first_gpu_of_the_process)
    workers = pool.RayWorkers(Setting(Project.at(tmp_path), "auto", None, tmp_path), None, ray.address)
    try:
        rounds = []
        for name in "ab":
            (tmp_path / name).mkdir()
            jobs = [workers.submit(slot, tmp_path / name) for slot in range(workers.slots)]
            rounds.append(dict(job.result(timeout=90) for job in jobs))
    finally:
        workers.close()
    assert [sorted(gpus.values()) for gpus in rounds] == [["0", "1"]] * 2 and not rounds[0].keys() & rounds[1].keys()


def test_format_1_is_migrated_on_postgresql(postgres, tmp_path):
    with sa.create_engine(postgres, isolation_level="AUTOCOMMIT").connect() as connection:
        connection.execute(sa.text("CREATE DATABASE format_1"))
    url = postgres.removesuffix("postgres") + "format_1"
    shutil.copytree(FIXTURES / "format-1", tmp_path, dirs_exist_ok=True)
    tables = sa.MetaData()
    with (
        sa.create_engine(f"sqlite:///{tmp_path}/studies/bench.db").connect() as old,
        sa.create_engine(url).begin() as new,
    ):
        settings = config.Config(attributes={"connection": new})
        settings.set_main_option("script_location", "bench.store:migrations")
        command.upgrade(settings, "0001")
        tables.reflect(old, only=lambda name, _: name.startswith("bench_") and name != "bench_version")
        for table in tables.sorted_tables:
            same_table = sa.Table(table.name, sa.MetaData(), autoload_with=new)
            new.execute(same_table.insert(), [dict(row) for row in old.execute(table.select()).mappings()])
    on_sqlite, on_postgres = (bench.load_results("stored", out=tmp_path, storage=where) for where in (None, url))
    for name in ("table", "runs", "history", "trials"):
        pd.testing.assert_frame_equal(getattr(on_postgres, name), getattr(on_sqlite, name))


def test_a_refused_password_is_not_repeated(postgres, toy):
    for words in (["--study", "toy.toml"], ["status"]):
        message = segbench(*words, "--storage", postgres.replace(PASSWORD, "wr0ng"), cwd=toy.folder, expect=2).stderr
        assert "authentication failed" in message and "wr0ng" not in message
