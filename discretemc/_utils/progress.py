"""A progress bar that short work never shows."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

lazy from tqdm import tqdm

QUIET_SECONDS = 2.0


def with_progress[Step](
    steps: Iterable[Step], name: str, show: bool = True, total: int | None = None
) -> Iterator[Step]:
    """Yield the steps, with a bar on standard error once they have taken a while."""
    started = time.monotonic()
    bar: Any = None
    try:
        for done, step in enumerate(steps, 1):
            yield step
            if bar is not None:
                bar.update()
            elif show and time.monotonic() - started > QUIET_SECONDS:
                bar = tqdm(steps, desc=name, total=total, initial=done, leave=False)
    finally:
        if bar is not None:
            bar.close()
