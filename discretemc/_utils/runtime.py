"""What a fit needs from the process: threads, seeds, memory and a progress bar."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
lazy import joblib
lazy from tqdm import tqdm

from discretemc._utils import blas, openmp

RandomState = int | np.random.Generator | np.random.RandomState | None

QUIET_SECONDS = 2.0

WORKER_THREADS: ContextVar[int] = ContextVar("worker_threads", default=0)
"""Set while a step runs on a cluster, where the worker's own number of threads decides."""

_CALLERS_LIMIT: ContextVar[int] = ContextVar("callers_limit", default=0)
"""OpenMP's limit from before BLAS was limited, which lowers it if the two share a runtime."""


@cache
def _usable_cores(n_processors: int) -> int:
    """The processors, or fewer under a container's CPU quota."""
    with openmp.unbound():
        return min(n_processors, joblib.cpu_count())


def _thread_limit() -> int:
    return _CALLERS_LIMIT.get() or openmp.max_threads()


def thread_count(n_jobs: int | None) -> int:
    """Threads for a kernel: None and -1 mean all cores, -2 all but one, and so on.

    "All" is at most the limit set by ``threadpool_limits``, or by ``OMP_NUM_THREADS``, through
    which joblib and Dask share the cores among their workers.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a non-zero integer or None, not {n_jobs!r}")
    if openmp.is_forked:
        return 1
    if WORKER_THREADS.get():
        return WORKER_THREADS.get()
    cores = _usable_cores(openmp.n_processors())
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), 4 * cores)
    return max(1, min(cores, _thread_limit()) + 1 + int(n_jobs or -1))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS from competing with the kernels, or changing the order of a sum."""
    with _CALLERS_LIMIT.set(_thread_limit()), blas.ONE_THREAD.applied():
        yield


def run_in_threads[Step](
    work: Callable[[Step, int], None], steps: Sequence[Step], n_threads: int
) -> None:
    """Call ``work(step, its own threads)`` for each step, in any order. Ctrl-C drops those left."""
    n_workers = min(n_threads, len(steps))
    if n_workers < 2:
        for step in steps:
            work(step, n_threads)
        return
    with ThreadPoolExecutor(n_workers) as pool:
        list(pool.map(lambda step: work(step, n_threads // n_workers), steps))


def seed_from(random_state: RandomState) -> int:
    """A 63-bit seed. An integer always gives the same one; a generator is advanced."""
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**31))
    try:
        return int(np.random.default_rng(random_state).integers(2**63))
    except TypeError, ValueError:
        raise ValueError(
            "random_state must be None, a non-negative integer or a NumPy generator, "
            f"not {random_state!r}"
        ) from None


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
