"""Hold BLAS to one thread, from any number of Python threads at once."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController


class OneThreadLimit:
    """A limit on the libraries of one of threadpoolctl's ``user_api``.

    Some libraries keep a limit for each thread (MKL, OpenBLAS on OpenMP), which each thread sets
    and lifts. The others have one for the process: the first to come sets it, and the last to
    leave lifts it.
    """

    def __init__(self, user_api: str) -> None:
        self._user_api = user_api
        self._lock = Lock()
        self._n_users = 0
        self._process_counts: dict[Any, int] = {}
        os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = Lock()

    @cached_property
    def _libraries(self) -> tuple[list[Any], list[Any]]:
        """Those with a limit for each thread, and those with one for the process."""
        import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, found only once loaded

        per_thread, per_process = [], []
        for library in ThreadpoolController().select(user_api=self._user_api).lib_controllers:
            if library.info(debugging_info=True)["thread_limit_scope"] == "current_thread":
                per_thread.append(library)
            else:
                per_process.append(library)
        return per_thread, per_process

    @cached_property
    def covers_all_threads(self) -> bool:
        """Whether the limit also holds in threads that did not ask for it, such as a kernel's."""
        with self._lock:
            per_thread, _ = self._libraries
        return not per_thread

    @cached_property
    def _no_library(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api=[])

    def _swap(self, counts: dict[Any, int]) -> dict[Any, int]:
        """Set each library's number of threads, and give the numbers that they had."""
        before = {library: library.num_threads for library in counts}
        # threadpoolctl reserves OpenBLAS for the thread that set it, until one of its blocks ends.
        with self._no_library.limit():
            for library, count in counts.items():
                library.set_num_threads(count)
        return before

    @contextmanager
    def applied(self) -> Iterator[None]:
        with self._lock:
            per_thread, per_process = self._libraries
            own_counts = self._swap(dict.fromkeys(per_thread, 1))
            if self._n_users == 0:
                self._process_counts = self._swap(dict.fromkeys(per_process, 1))
            self._n_users += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_users -= 1
                self._swap(own_counts if self._n_users else own_counts | self._process_counts)


ONE_THREAD = OneThreadLimit("blas")
