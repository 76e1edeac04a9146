"""A stranger's machine: too little memory, folders that cannot be written, closed pipes and an early Ctrl-C."""

import os
import resource
import signal
import subprocess
import sys
import time

import pytest
from support import COMMAND, write_text

from bench.cli.interrupts import interruptible

pytestmark = pytest.mark.usefixtures("blank_charts")


def test_a_batch_that_does_not_fit_is_split_and_a_size_that_does_not_is_refused_first(toy):
    toy.add_model("hungry", f"most_pixels = {2 * 32 * 48}")
    message = toy.run("--models", "narrow,hungry", "--size", "96x128", "--trials", 2, expect=2).stderr
    assert "hungry does not fit into memory at 96×128" in message and "It fits with --size 32x48" in message
    assert not toy.sql("SELECT * FROM bench_runs")
    output, split = toy.run("--models", "narrow,hungry").stderr, "batches split into parts of 2 for lack of memory"
    assert output.index(split) < output.index("narrow seed 0") and split in toy.markdown
    assert toy.csv().set_index("model").device.str.contains(split).to_dict() == {"narrow": False, "hungry": True}


def as_a_user(*words, cwd, cache):
    """Root would write to read-only folders all the same."""
    without_privilege = ["setpriv", "--bounding-set", "-dac_override"] * (os.geteuid() == 0)
    command, env = [*without_privilege, *COMMAND, *map(str, words)], os.environ | {"SEGBENCH_CACHE": str(cache)}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def test_read_only_folders(finished, tmp_path):
    project, cache = finished.copy(tmp_path / "project"), tmp_path / "cache"
    cache.mkdir()
    subprocess.run(["chmod", "-R", "a-w", project.folder, cache], check=True)
    for words in (
        ["status"],
        ["check", "data", "--out", tmp_path / "elsewhere"],
        ["predict", finished.csv().checkpoint[0], "data/val/images", "--out", tmp_path / "masks", "--trust-code"],
    ):
        done = as_a_user(*words, cwd=project.folder, cache=cache)
        assert done.returncode == 0, done.stderr
    for words in (["--study", "toy.toml"], ["--study", "toy.toml", "--out", "new"], ["check", "data"]):
        done = as_a_user(*words, cwd=project.folder, cache=cache)
        assert done.returncode and "Permission denied" in done.stderr.splitlines()[-1]


def with_small_files(*words, cwd, most_bytes, **env):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    command = [*COMMAND, *map(str, words)]
    return subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True, preexec_fn=limit)


def test_a_full_disk_leaves_no_partial_mask(finished, tmp_path):
    words = ("predict", finished.csv().checkpoint[0], "data/val/images", "--out", tmp_path, "--trust-code")
    done = with_small_files(*words, cwd=finished.folder, most_bytes=50)
    assert done.returncode == 1 and "The disk is full" in done.stderr and not list(tmp_path.iterdir())


def test_a_full_cache_stops_nothing(finished, tmp_path):
    words = ("score", "data/val/masks", "data/val/masks")
    done = with_small_files(*words, cwd=finished.folder, most_bytes=50, SEGBENCH_CACHE=str(tmp_path))
    assert done.returncode == 0 and "mIoU 1.000" in done.stdout


@pytest.mark.parametrize("more", [[], ["--json"]])
def test_a_closed_pipe_is_no_error(more, toy):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "check", "data", *more]
    done = subprocess.run(command, cwd=toy.folder, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")


def test_escapes_in_names_reach_no_terminal(toy):
    write_text(toy.folder / "data/classes.csv", "id,name\n0,\x1b[2Ja\n1,b\x07\n2,c\n3,d\n4,e\n5,f\n6,\x1b]0;unused\n")
    done = subprocess.run([*COMMAND, "check", "data"], cwd=toy.folder, capture_output=True, text=True)
    assert "\\x1b[2Ja" in done.stdout and not set(done.stdout + done.stderr) & {"\x1b", "\x07"}


@pytest.mark.parametrize("library_raises", [None, ImportError])
def test_an_interrupt_that_a_library_swallows_still_stops_the_command(library_raises):
    steps = []
    with pytest.raises(KeyboardInterrupt), interruptible():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if library_raises:
                raise library_raises from None
        for step in range(500):
            steps.append(step)
            time.sleep(0.01)
    assert len(steps) < 400


def test_a_worker_that_grows_is_not_restarted(tmp_path):
    """loky does that where psutil is installed."""
    script = """
import os, time
from pathlib import Path
from bench.workers import pool
from bench.workers.jobs import Setting

def grow(size, setting):
    os.kept = b"x" * size
    time.sleep(1.1 if size else 0)
    return os.getpid()

pool.perform, workers = grow, pool.LocalWorkers(Setting(None, "cpu", None, Path()), 1)
print(len({workers.submit(0, size).result() for size in (0, 400_000_000, 0)}))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1\n", "")
