"""Kills, crashes, locks and full disks lose nothing."""

import re
import resource
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from support import COMMAND, segbench, wait_for

import bench
from bench.store import database
from bench.study import plan

pytestmark = pytest.mark.usefixtures("blank_charts")

SAVE_OFTEN = ("--set", "checkpoint_seconds=0")
STATES = (
    "SELECT state, count(*) FROM trials JOIN studies USING (study_id) WHERE study_name LIKE '%/search/%' GROUP BY 1"
)


def finished_trials(project):
    states = dict(project.sql(STATES))
    assert states.keys() <= {"COMPLETE", "PRUNED"}
    return sum(states.values())


def test_interruptions_of_every_kind_change_nothing(finished, toy):
    def writing_a_checkpoint():
        return any(
            folder.with_name("resume.safetensors").exists() for folder in toy.folder.glob("studies/runs/*/.partial-*")
        )

    moments = [
        (lambda: toy.sql("SELECT 1 FROM bench_runs WHERE trial = 2 AND progress >= 1"), signal.SIGKILL),
        (writing_a_checkpoint, signal.SIGKILL),
        (lambda: toy.sql("SELECT 1 FROM bench_runs WHERE search LIKE '%/rate/%' AND progress >= 1"), signal.SIGINT),
        (lambda: toy.sql("SELECT 1 FROM bench_runs WHERE search IS NULL AND progress >= 1"), signal.SIGTERM),
    ]
    for moment, how in moments:
        process = toy.start(*toy.FULL, *SAVE_OFTEN)
        while not moment():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.001)
        process.send_signal(how)
        errors = process.communicate()[1]
        assert process.returncode == (-9 if how == signal.SIGKILL else 130) and "Traceback" not in errors
    assert re.search(r"benchmark\s+wide\s+(0\s+0\s+2|1\s+0\s+1)", segbench("status", cwd=toy.folder).stdout)
    toy.run(*toy.FULL)
    assert toy.outcome() == finished.outcome() and finished_trials(toy) == 6
    assert sorted(file.name for file in toy.folder.glob("studies/runs/*/*")) == ["best.safetensors"] * 4


def test_a_killed_run_carries_on_from_its_state_or_restarts_if_that_is_damaged(toy):
    toy.add_model("slow", "pause = 0.05")
    words = ("--models", "slow", "--epochs", 8, *SAVE_OFTEN)
    process = toy.start(*words)
    wait_for(lambda: toy.sql("SELECT 1 FROM bench_epochs WHERE epoch = 3"))
    process.kill()
    process.communicate()
    first_epoch, damaged = toy.sql("SELECT * FROM bench_epochs WHERE epoch = 1"), toy.copy(toy.folder.with_suffix(".b"))
    toy.run(*words)
    assert toy.sql("SELECT * FROM bench_epochs WHERE epoch = 1") == first_epoch  # its timing too, so it was not redone
    for file in (
        *damaged.folder.glob("studies/runs/*/resume.safetensors"),
        *damaged.folder.glob("studies/cache/*/images.bin"),
    ):
        file.write_bytes(file.read_bytes()[:-100])
    messages = damaged.run(*words).stderr
    assert "resume state was damaged" in messages and "decoding them again" in messages
    assert damaged.outcome() == toy.outcome()


def test_faults_stay_local_and_are_retried(toy):
    faults = {"nan": "became nan", "crash": "the toy broke", "memory": "out of memory", "killed": "killed"}
    (switch := toy.folder / "broken").touch()
    for fault in faults:
        toy.add_model(fault, f'fault = "{fault}", while_exists = "{switch}"')
    words = ("--models", ",".join([*faults, "narrow"]))
    output = toy.run(*words, expect=1)
    results = toy.csv().set_index("model")
    assert results.status.tolist() == ["diverged", "failed", "failed", "failed", "complete"]
    report = (toy.report / "README.md").read_text()
    for cause, recorded in zip(faults.values(), results.cause):
        assert cause in recorded and cause in report and cause in output.stderr
    assert "**Use `narrow`**" in report
    switch.unlink()
    assert "narrow seed" not in toy.run(*words).stderr
    assert set(toy.csv().status) == {"complete"}


def test_diverged_trials_never_win_and_never_stop_the_study(toy):
    toy.add_model("late", 'fault = "nan", at_step = 5')  # after one good epoch
    toy.run("--trials", 8, "--models", "late,narrow", "--set", "search.lr=[1e-3, 1e30]", expect=1)
    trials = toy.csv("trials")
    shared = trials[trials.search.str.contains("/search/")]
    assert finished_trials(toy) == 8 and {"diverged", "complete"} <= set(shared.status)
    assert dict(zip(toy.csv().model, toy.csv().status)) == {"late": "diverged", "narrow": "complete"}


def test_four_workers_on_a_new_database_run_exactly_the_budget(toy):
    toy.run("--trials", 6, "--workers", 4, "--shared-params")
    assert finished_trials(toy) == 6 and len(toy.sql("SELECT * FROM studies WHERE study_name LIKE '%/search/%'")) == 1
    assert toy.csv().contended.all() and "shared with other workers" in (toy.report / "README.md").read_text()


def test_two_commands_at_once_train_each_run_once(finished, toy):
    processes = [toy.start(*toy.FULL) for _ in range(2)]
    messages = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0], messages
    assert messages.count("wide seed 1, lr") == 1 and "waiting for it" in messages
    assert toy.outcome() == finished.outcome()


def test_a_reader_that_holds_the_database_for_ten_seconds_costs_no_trial(finished, toy):
    process = toy.start(*toy.FULL)
    wait_for(lambda: toy.sql("SELECT 1 FROM bench_epochs"))
    with closing(sqlite3.connect(toy.database, timeout=60)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM trials").fetchall()
        time.sleep(10)
    assert process.wait() == 0 and toy.outcome() == finished.outcome()


def test_a_database_that_stays_locked_is_explained(finished, tmp_path, monkeypatch):
    project = finished.copy(tmp_path / "copy")
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.1)
    with closing(sqlite3.connect(project.database)) as other, pytest.raises(bench.RunError, match="locked by another"):
        other.execute("BEGIN IMMEDIATE")
        bench.run_study(project.folder / "toy.toml", out=project.folder)


def test_a_disk_that_fills_is_explained_and_loses_nothing(toy):
    toy.add_model("big", "width = 4000")
    words = ["--models", "narrow,big", "--epochs", "1", "--size", "16"]
    full = subprocess.run(
        [*COMMAND, "--study", "toy.toml", *words],
        cwd=toy.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000)),
    )
    assert full.returncode == 1 and "The disk is full" in full.stderr and "Traceback" not in full.stderr
    assert "narrow seed" not in toy.run(*words).stderr and set(toy.csv().status) == {"complete"}


def test_a_study_that_cannot_fit_says_so_first(toy, monkeypatch):
    monkeypatch.setattr(plan, "disk_free", lambda folder: 1_000_000)
    with pytest.raises(bench.InputError, match=r"needs up to .* 1\.0 MB free"):
        bench.run_study(toy.folder / "toy.toml", out=toy.folder)
    assert not toy.sql("SELECT * FROM bench_runs")


@pytest.mark.parametrize("fault", ["newer", "not a database"])
def test_a_database_that_cannot_be_read_is_refused_untouched(finished, tmp_path, fault):
    project = finished.copy(tmp_path / "copy")
    project.sql("UPDATE bench_version SET version_num = '9999'")
    if fault != "newer":
        project.database.write_bytes(b"spilt coffee" * 999)
    before = project.database.read_bytes()
    assert fault in project.run(expect=2).stderr and project.database.read_bytes() == before
