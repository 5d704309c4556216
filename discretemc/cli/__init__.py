"""The ``discretemc`` command."""

import errno
import os
import sys
import warnings
from collections.abc import Sequence

from discretemc.cli.arguments import parse
from discretemc.cli.messages import say

# What a shell reports for a process ended by SIGINT and by SIGPIPE.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    try:
        options = parse(sys.argv[1:] if argv is None else argv)
        from discretemc.cli import commands  # only now, so that --help loads no library

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            getattr(commands, options.command)(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _drop_output()
        return _PIPE_CLOSED
    except Exception as error:
        say(f"discretemc: error: {_explain(error)}")
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            _drop_output()
        return 1
    return 0


def _drop_output() -> None:
    """Python flushes standard output on exit, and would complain a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ValueError | TypeError | ImportError | MemoryError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")
