"""How much memory this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def _cgroup_memory_limits(root: Path) -> Iterator[int]:
    """The limits of this process's control group and of those above it, in cgroup v1 and v2."""
    membership = root / "proc/self/cgroup"
    if not membership.exists():
        return
    for line in membership.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in [own, *own.parents]:
            # A container sees only some of the groups, and "max" stands for no limit.
            with suppress(OSError, ValueError):
                yield int((mount / folder / name).read_text())


@cache
def _memory_limit(root: Path = Path("/")) -> float:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *_cgroup_memory_limits(root)])


def require_memory(n_bytes: float, what: str) -> None:
    """Refuse a request that cannot fit, before the system kills the process for it."""
    if n_bytes > _memory_limit():
        raise MemoryError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB, "
            f"but this machine has {_memory_limit() / 1e9:,.1f} GB"
        )
