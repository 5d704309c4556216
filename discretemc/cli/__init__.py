"""The ``discretemc`` command."""

import argparse
import errno
import logging
import os
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from discretemc import __version__
from discretemc.cli.arguments import WITH_SIGNED_VALUES
from discretemc.cli.commands import COMMANDS
from discretemc.cli.messages import in_options, say

# What a shell reports for a process ended by SIGINT and by SIGPIPE.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"discretemc: error: {message} (see {self.prog} --help)\n")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="discretemc",
        description="Fill the gaps in tables of ratings, survey answers, ties and measurements.",
    )
    parser.add_argument("--version", action="version", version=f"discretemc {__version__}")
    parsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        about = command.SUMMARY
        own = parsers.add_parser(name, help=about, description=about, allow_abbrev=False)
        command.add_options(own)
    words: list[str] = []
    for word in argv:
        if words and words[-1] in WITH_SIGNED_VALUES:
            words[-1] += f"={word}"
        else:
            words.append(word)
    return parser.parse_args(words or ["--help"])


@contextmanager
def _saying_choices() -> Iterator[None]:
    """Print what the library logs, such as the method that ``auto`` chose, for the first fit."""
    n_said: Counter[str] = Counter()

    def is_first(record: logging.LogRecord) -> bool:
        n_said[record.msg] += 1
        return n_said[record.msg] == 1

    log, handler = logging.getLogger("discretemc"), logging.StreamHandler()
    level = log.level
    handler.addFilter(is_first)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    try:
        options = _parse(sys.argv[1:] if argv is None else argv)
        with warnings.catch_warnings(), _saying_choices():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {in_options(message)}")
            COMMANDS[options.command].run(options)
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
        return in_options(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")
