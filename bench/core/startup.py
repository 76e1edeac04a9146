"""Settings for segbench's own processes, which a program that imports it never gets."""

import gc

OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_garbage_less_often() -> None:
    """At Python's default of 700, importing torch or matplotlib searches all their objects over and over."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
