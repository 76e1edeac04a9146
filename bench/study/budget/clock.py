"""A command's budget of time, from its start to its exit."""

import math
import time
from dataclasses import dataclass

from bench.core.durations import spelt
from bench.core.errors import InputError
from bench.core.threads import Advance

REPORT_SECONDS = 3.0  # to write the report and exit
START_SECONDS = 8.0  # for a worker to import torch and time the models
LEAST_TRAINING_SECONDS = 8.0
SECONDS_TO_JUDGE_READING = 2
TIMES_AS_LONG_AS_READING = 2  # that scoring a test split takes, at the least
SAFETY = 1.25  # on the least budget that a refusal names, so that it does do


@dataclass
class Clock:
    budget: float
    started: float  # by time.time()

    @property
    def elapsed(self) -> float:
        return time.time() - self.started

    @property
    def deadline(self) -> float:
        """For all but the report."""
        return self.started + self.budget - REPORT_SECONDS

    @property
    def left(self) -> float:
        return self.deadline - time.time()

    def leave_out(self, seconds: float) -> None:
        """Of a download, which happens only once."""
        self.started += seconds

    def watching(self, advance: Advance) -> Advance:
        """For reading a new dataset, which may alone take longer than the budget."""
        started, done_before, latest = 0.0, 0, math.inf

        def watch(done: int, total: int) -> None:
            nonlocal started, done_before, latest
            advance(done, total)
            begins_a_pass, latest = done <= latest, done
            if begins_a_pass:  # the time that listing the files took says nothing of reading them
                started, done_before = time.time(), done
                return
            seconds = time.time() - started
            rest = seconds * (total - done) / (done - done_before)
            if seconds > SECONDS_TO_JUDGE_READING and rest > self.left:
                scoring = TIMES_AS_LONG_AS_READING * (seconds + rest)
                raise self.too_small(rest + START_SECONDS + LEAST_TRAINING_SECONDS + scoring, "even read the dataset")

        return watch

    def too_small(self, seconds_of_work: float, what: str) -> InputError:
        least = SAFETY * (self.elapsed + seconds_of_work + REPORT_SECONDS)
        unit = 5 if least < 120 else 60
        return InputError(
            f"A budget of {spelt(self.budget)} is too small to {what} here. The least that would do is about "
            f"--budget {spelt(unit * math.ceil(least / unit))}."
        )
