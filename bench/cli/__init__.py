"""The command line: parse, call one function of the Python interface, print, and give an exit status."""

import io
import os
import sys
from collections.abc import Sequence

from bench.cli import arguments
from bench.cli.interrupts import interruptible
from bench.core.errors import InputError, RunError, hide_decoder_warnings
from bench.core.lettering import printable
from bench.core.startup import collect_garbage_less_often

FAILED, BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names can hold what the terminal cannot show
    command = ""
    collect_garbage_less_often()
    try:
        with interruptible():
            command, options = arguments.parse(sys.argv[1:] if words is None else words)
            from bench.cli import commands

            hide_decoder_warnings()
            commands.BY_NAME[command](**options)
            sys.stdout.flush()
        return 0
    except BrokenPipeError:  # as after `| head`; Python would fail once more when it flushes at its exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (InputError, RunError, OSError) as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError | PermissionError | NotADirectoryError) else FAILED
    except KeyboardInterrupt:
        print(
            "\nStopped." + (" Repeat the command to carry on." if command == arguments.STUDY else ""), file=sys.stderr
        )
        return INTERRUPTED
