"""Hand a finished study's worker process on to the next study, which spares each the seconds that torch takes to load.

Only studies in the tests' own process get one. A command in a process of its own always begins cold.
"""

import sys
import tempfile

from loky import ProcessPoolExecutor

IDLE = []


def _forget_the_last_study():
    """Its own code lay in a temporary folder."""
    from bench.workers.inside import training

    scratch = tempfile.gettempdir()
    added = [folder for folder in sys.path if folder.startswith(scratch) and "pytest-" in folder]
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(tuple(added)):
            del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if folder not in added]
    training._store.cache_clear()


class WarmExecutor:
    def __init__(self, *arguments, **options):
        self.executor, self.futures = IDLE.pop() if IDLE else ProcessPoolExecutor(*arguments, **options), []

    def submit(self, *call):
        self.futures.append(self.executor.submit(*call))
        return self.futures[-1]

    def shutdown(self, kill_workers):
        executor, self.executor = self.executor, None
        if not executor:
            return
        if not IDLE and all(future.done() and not future.exception() for future in self.futures):
            executor.submit(_forget_the_last_study).result()
            IDLE.append(executor)
        else:
            executor.shutdown(kill_workers=kill_workers)
