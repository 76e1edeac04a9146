"""The command line: parse, call one function of the Python interface, print, and give an exit status."""

import io
import signal
import sys
from collections.abc import Sequence

from bench.cli import arguments
from bench.core.errors import InputError, RunError, hide_decoder_warnings

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(words: Sequence[str] | None = None) -> int:
    # A pre-empted machine sends SIGTERM; and a shell starts background jobs with SIGINT ignored.
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGTERM)}
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names can hold what the terminal cannot show
    command = ""
    try:
        command, options = arguments.parse(sys.argv[1:] if words is None else words)
        from bench.cli import commands

        hide_decoder_warnings()
        commands.BY_NAME[command](**options)
        return 0
    except (InputError, RunError, PermissionError, NotADirectoryError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return FAILED if isinstance(error, RunError) else BAD_INPUT
    except KeyboardInterrupt:
        print(
            "\nStopped." + (" Repeat the command to carry on." if command == arguments.STUDY else ""), file=sys.stderr
        )
        return INTERRUPTED
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
