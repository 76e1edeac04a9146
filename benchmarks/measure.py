"""Run a command and note its time and memory."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
SEGBENCH = (sys.executable, str(ROOT / "run_bench.py"))


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_bytes: int  # of the largest single process
    output: str


# A child's peak memory starts from its parent's, so a small process in between does the measuring.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


def run(*command: object, cwd: Path | None = None, env: dict[str, str] | None = None) -> Measured:
    words = [sys.executable, "-c", LAUNCHER, *map(str, command)]
    done = subprocess.run(words, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(words[3:])} failed:\n{done.stdout[-4000:]}{done.stderr}")
    seconds, kilobytes = done.stderr.split()[-2:]
    return Measured(float(seconds), 1024 * int(kilobytes), done.stdout)


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(figure(cell) if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))
