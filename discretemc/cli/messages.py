"""What the commands say."""

import ast
import re
import shlex
import sys
from collections.abc import Sequence
from typing import Any

_MOST_LISTED = 8
_LONGEST_QUOTE = 60
# Quoted text is matched first, so that a keyword within a user's cell is passed over.
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_KEYWORD = re.compile(
    rf"(?<!\w){_QUOTED}|(?<![\w-])(levels|missing|ignore|bounds|where|loss|duplicates)="
    rf"(\{{(?:{_QUOTED}|[^}}'\"])*\}}|\[(?:{_QUOTED}|[^]'\"])*\]|\([^)]*\)|{_QUOTED})?"
)


def say(message: str) -> None:
    print(*message.splitlines(), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def listed(items: Sequence[str]) -> str:
    n_more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {n_more:,} more" if n_more > 0 else "")


def print_table(rows: list[list[str]], n_left: int) -> None:
    """Columns lined up: the first ``n_left`` to the left, and the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [
            cell.ljust(width) if col < n_left else cell.rjust(width)
            for col, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        print("  ".join(cells).rstrip())


def _listing(value: Any) -> str:
    values = value if isinstance(value, list | tuple) else [value]
    items = ["..." if item is ... else "" if item is None else str(item) for item in values]
    if any("," in item for item in items):
        return ";".join(items) + (";" if len(items) == 1 else "")
    return ",".join(items)


def _as_option(match: re.Match[str]) -> str:
    keyword, literal = match.groups()
    if keyword is None:
        return match[0]
    option = "--where or --keep" if keyword == "where" else f"--{keyword}"
    try:
        value = ast.literal_eval(literal or "")
    except SyntaxError, ValueError:
        return option
    if isinstance(value, dict):
        words = [f"{column}={_listing(own)}" for column, own in value.items()]
    else:
        words = list(map(str, value)) if keyword == "ignore" else [_listing(value)]
    return " ".join(f"{option} {shlex.quote(word)}" for word in words)


def in_options(message: object) -> str:
    """A message of the library, with each of its keywords as the option that stands for it.

    >>> in_options("if it marks a gap, give missing={'q 1': [9, 99]}")
    "if it marks a gap, give --missing 'q 1=9,99'"
    """
    return _KEYWORD.sub(_as_option, str(message))
