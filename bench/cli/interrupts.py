"""Make Ctrl-C stop the command, whatever it is doing."""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SECONDS_TO_REPEAT = 0.05


@contextmanager
def interruptible() -> Iterator[None]:
    """Raises KeyboardInterrupt after SIGINT or SIGTERM, even if a library swallows it or turns it into another error.

    Both happen during imports. A pre-empted machine sends SIGTERM, and a shell starts background jobs with SIGINT
    ignored.
    """
    was_interrupted, has_ended = threading.Event(), threading.Event()

    def repeat() -> None:
        if not has_ended.wait(SECONDS_TO_REPEAT):
            _thread.interrupt_main()

    class Interrupt(KeyboardInterrupt):
        def __del__(self) -> None:
            if not has_ended.is_set():  # so something dropped it on the way up
                threading.Thread(target=repeat, daemon=True).start()

    def interrupt(*_: object) -> None:
        was_interrupted.set()
        raise Interrupt

    handlers = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except Exception:
        if not was_interrupted.is_set():
            raise
    finally:
        has_ended.set()
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if was_interrupted.is_set():
        raise KeyboardInterrupt
