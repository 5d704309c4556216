"""What a fit needs from the process: threads, seeds, memory and a progress bar."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

RandomState = int | np.random.Generator | np.random.RandomState | None
Step = TypeVar("Step")

QUIET_SECONDS = 2.0
_CGROUP_MEMORY = Path("/sys/fs/cgroup/memory.max")

WORKER_THREADS: ContextVar[int] = ContextVar("worker_threads", default=0)
"""Set while a step runs on a cluster, where the worker's own number of threads decides."""


class _Process:
    forked = False
    blas_lock = Lock()
    blas_users = 0
    restore_blas: Callable[[], None]


def _after_fork() -> None:
    _Process.forked = True
    _Process.blas_lock = Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def thread_count(n_jobs: int | None) -> int:
    """Threads for a kernel: None and -1 mean all cores, -2 all but one, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a non-zero integer or None, not {n_jobs!r}")
    if _Process.forked:
        return 1  # libgomp's threads do not survive a fork, and waiting for them hangs
    if WORKER_THREADS.get():
        return WORKER_THREADS.get()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = cores or 1
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), 4 * cores)
    # joblib and Dask set this in their workers so that nested pools share the cores.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit():
        cores = min(cores, int(limit))
    return max(1, cores + 1 + int(n_jobs or -1))


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS from competing with the kernels, or changing the order of a sum.

    The limit is process-wide, so it is lifted only when the last thread leaves.
    """
    with _Process.blas_lock:
        if _Process.blas_users == 0:
            _Process.restore_blas = _blas().limit(limits=1).restore_original_limits
        _Process.blas_users += 1
    try:
        yield
    finally:
        with _Process.blas_lock:
            _Process.blas_users -= 1
            if _Process.blas_users == 0:
                _Process.restore_blas()


def seed_from(random_state: RandomState) -> int:
    """A 63-bit seed. An integer always gives the same one; a generator is advanced."""
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**31))
    try:
        return int(np.random.default_rng(random_state).integers(2**63))
    except (TypeError, ValueError):
        raise ValueError(
            "random_state must be None, a non-negative integer or a NumPy generator, "
            f"not {random_state!r}"
        ) from None


@cache
def _memory_limit() -> float:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    container = _CGROUP_MEMORY.read_text().strip() if _CGROUP_MEMORY.exists() else ""
    return min(physical, int(container)) if container.isdigit() else physical


def require_memory(n_bytes: float, what: str) -> None:
    """Refuse a request that cannot fit, before the system kills the process for it."""
    if n_bytes > _memory_limit():
        raise MemoryError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB, "
            f"but this machine has {_memory_limit() / 1e9:,.1f} GB"
        )


def with_progress(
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
                from tqdm import tqdm

                bar = tqdm(steps, desc=name, total=total, initial=done, leave=False)
    finally:
        if bar is not None:
            bar.close()
