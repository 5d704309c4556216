"""Start the OpenMP runtime of the kernels, and tell whether its threads can be used.

The package imports this first, so that ``threadpool_limits`` finds the runtime and no fork goes
unnoticed. It must therefore stay quick to import.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
lazy from ctypes import c_int

lazy from threadpoolctl import ThreadpoolController

# setup.py gives a gcc build this copy of libgomp, which no other library shares.
OWN_RUNTIME = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_kernels", "libgomp-d.so")

# An idle thread spins for some tens of microseconds, which bridges one parallel loop and the next.
# libgomp's own 300,000 spins take milliseconds from the very thread that is being waited for.
_SPINS = "1000"
_WAITING = ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")
_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


@contextmanager
def _short_spin() -> Iterator[None]:
    """libgomp takes this setting only from the environment, once, as it loads."""
    if not os.path.exists(OWN_RUNTIME) or any(name in os.environ for name in _WAITING):
        yield
        return
    os.environ["GOMP_SPINCOUNT"] = _SPINS
    try:
        yield
    finally:
        del os.environ["GOMP_SPINCOUNT"]


def _cores_of_places() -> set[int]:
    """The cores to which the OpenMP runtimes now loaded bind their threads."""
    cores: set[int] = set()
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        for place in range(library.dynlib.omp_get_num_places()):
            ids = (c_int * library.dynlib.omp_get_place_num_procs(place))()
            library.dynlib.omp_get_place_proc_ids(place, ids)
            cores.update(ids)
    return cores


@contextmanager
def unbound() -> Iterator[None]:
    """Let this thread see all the cores of the process, and afterwards leave it as it was.

    Under OMP_PROC_BIND a runtime that loads pins the calling thread, which hides the other cores
    from whatever counts them next.
    """
    if not hasattr(os, "sched_setaffinity") or not any(name in os.environ for name in _BINDING):
        yield
        return
    own_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, own_cores | _cores_of_places())
    try:
        yield
    finally:
        os.sched_setaffinity(0, own_cores)


with unbound(), _short_spin():
    from discretemc._kernels import cpu

max_threads = cpu.max_threads
n_processors = cpu.n_processors
is_forked = False
"""libgomp's threads do not survive a fork, and waiting for them hangs."""


def _note_fork() -> None:
    global is_forked
    is_forked = True


os.register_at_fork(after_in_child=_note_fork)
