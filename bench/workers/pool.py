"""Run jobs in other processes, on this machine or on Ray.

Even a single worker is a process of its own, so that a model that is killed for memory, or that leaves CUDA in an
error state, takes nothing else with it.
"""

import logging
import os
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, Protocol

from bench.core.errors import InputError
from bench.core.threads import usable_cores
from bench.store.database import url_of
from bench.workers.jobs import Job, Setting, perform
from bench.workers.process import WORKER_ENVIRONMENT, Process, new_process

RETRIES_OF_A_LOST_JOB = 3


class Workers(Protocol):
    slots: int
    devices_in_use: int

    def use(self, devices: list[str]) -> None:
        """Settle the number of slots, once the first worker has said which devices there are."""

    def submit[Result](self, slot: int, job: Job[Result], alone: bool = False) -> Future[Result]:
        """`alone` is for a measurement, which gets all the cores."""

    def restart(self, slot: int) -> None: ...

    def close(self) -> None: ...


class LocalWorkers:
    def __init__(self, setting: Setting, wanted: int | None, first: Process | None = None) -> None:
        self.setting, self.wanted, self.slots = setting, wanted, wanted or 1
        self.devices, self.devices_in_use = [setting.device], 1
        self.processes: dict[int, Process] = {0: first} if first else {}

    def use(self, devices: list[str]) -> None:
        self.devices, self.slots = devices, self.wanted or len(devices)
        self.devices_in_use = min(self.slots, len(devices))

    def submit[Result](self, slot: int, job: Job[Result], alone: bool = False) -> Future[Result]:
        import loky

        if slot not in self.processes:
            self.processes[slot] = new_process()
        cores = min(usable_cores(), loky.cpu_count(only_physical_cores=True))
        stated = os.environ.get("OMP_NUM_THREADS", "")
        threads = int(stated) if stated.isdecimal() else max(1, cores // (1 if alone else self.slots))
        setting = replace(
            self.setting,
            device=self.devices[slot % len(self.devices)],
            threads=threads,
            contended=self.slots > len(self.devices),
        )
        return self.processes[slot].submit(perform, job, setting)

    def restart(self, slot: int) -> None:
        if process := self.processes.pop(slot, None):
            process.shutdown(kill_workers=True)

    def close(self) -> None:
        for slot in list(self.processes):
            self.restart(slot)


def _threads_of_a_job(nodes: list[dict[str, float]], slots: int, on_gpus: bool) -> int:
    """Few enough that no node runs out of cores before it has as many jobs as it should."""
    if on_gpus:
        return max(1, int(min(node["CPU"] / node["GPU"] for node in nodes if node.get("GPU"))))
    return max(1, int(min(node["CPU"] for node in nodes)) // -(-slots // len(nodes)))


class RayWorkers:
    """Ray places the jobs and retries a lost one, which then resumes from its state in the shared folder."""

    def __init__(self, setting: Setting, wanted: int | None, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray
        except ImportError:
            raise InputError(
                "--ray needs the `cluster` extra: pip install '.[cluster]' in segbench's folder."
            ) from None
        self.ray, self.owns_connection = ray, not ray.is_initialized()
        try:
            if self.owns_connection:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"Cannot join the Ray cluster at {address}: {str(error).splitlines()[0]}") from None
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        machines = len({node["NodeManagerAddress"] for node in nodes})
        if not nodes or (machines > 1 and url_of(setting.project).get_backend_name() == "sqlite"):
            self.close()
            raise InputError("--ray needs a node with CPUs, and on several machines --storage postgresql://…")
        resources = [node["Resources"] for node in nodes]
        gpus = 0 if setting.device == "cpu" else int(sum(node.get("GPU", 0) for node in resources))
        self.slots = self.devices_in_use = min(wanted or gpus, gpus) or wanted or len(nodes)
        threads = _threads_of_a_job(resources, self.slots, on_gpus=gpus > 0)
        self.setting = replace(setting, threads=threads, contended=not gpus and self.slots > machines)
        self.remote: Any = ray.remote(
            num_cpus=threads,
            num_gpus=min(gpus, 1),
            max_calls=1 if gpus else 0,  # a process that has started CUDA keeps its GPU, whichever Ray gives it next
            max_retries=RETRIES_OF_A_LOST_JOB,
            runtime_env={"env_vars": WORKER_ENVIRONMENT},
        )(perform)

    def use(self, devices: list[str]) -> None:
        """Ray gives each job a GPU of its own."""

    def submit[Result](self, slot: int, job: Job[Result], alone: bool = False) -> Future[Result]:
        return self.remote.remote(job, self.setting).future()

    def restart(self, slot: int) -> None:
        """Ray replaces a dead worker itself."""

    def close(self) -> None:
        if self.owns_connection:
            self.ray.shutdown()
