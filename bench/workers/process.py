"""A worker's process on this machine. It imports little, so that one can start before a dataset is read."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from bench.core.startup import collect_garbage_less_often

type Process = Any  # a loky executor with one worker

WORKER_ENVIRONMENT = {
    "KINETO_LOG_LEVEL": "6",  # the memory profiler would announce itself
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would take a model's memory for a leak, and restart the worker
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages make the first steps of a large model much quicker
}


def new_process() -> Process:
    import loky

    environment = {name: os.environ.get(name, value) for name, value in WORKER_ENVIRONMENT.items()}
    return loky.ProcessPoolExecutor(1, initializer=_follow_parent, initargs=(os.getpid(),), env=environment)


@contextmanager
def started_early() -> Iterator[Process]:
    """A process that imports its libraries while the caller does something else."""
    process = new_process()
    process.submit(_import_libraries)
    try:
        yield process
    finally:
        process.shutdown(kill_workers=True)


def _import_libraries() -> None:
    collect_garbage_less_often()
    import bench.models.encoders
    import bench.workers.inside  # noqa: F401


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it ends, even by kill -9."""
    import psutil

    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):  # Windows goes on giving a dead parent's id, so the process is asked too
            process = psutil.Process(parent)
            while os.getppid() == parent and process.is_running():
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
