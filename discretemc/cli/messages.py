"""What the commands say on standard error."""

import sys
from collections.abc import Sequence

_MOST_LISTED = 8
_LONGEST_QUOTE = 60


def say(message: str) -> None:
    print(*message.splitlines(), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def listed(items: Sequence[str]) -> str:
    n_more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {n_more:,} more" if n_more > 0 else "")
