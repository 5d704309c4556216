"""How many threads a fit may use, and running work on them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral

lazy import joblib

from discretemc._utils import blas, openmp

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
