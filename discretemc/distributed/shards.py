"""Shards as Dask futures. The scheduler rebuilds a lost one from the tasks that made it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from distributed import Client, Future, get_worker

from discretemc._utils.runtime import WORKER_THREADS, single_threaded_blas


class Held:
    """A shard on its worker. Stating its size keeps the scheduler from moving it about."""

    def __init__(self, value: Any, n_bytes: int, result: Any = None) -> None:
        self.value, self.n_bytes, self.result = value, n_bytes, result

    def __sizeof__(self) -> int:
        return self.n_bytes


class Call:
    """A function and its later arguments, opaque so that Dask neither searches nor hashes them."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def __call__(self, *first: Any) -> Any:
        before = WORKER_THREADS.set(get_worker().state.nthreads)
        try:
            with single_threaded_blas():
                return self.function(*first, *self.arguments)
        finally:
            WORKER_THREADS.reset(before)


def submit(client: Client, worker: str | None, task: Callable[..., Any], *inputs: Any) -> Future:
    """Run a task on that worker or, if it has died, on another."""
    place = {"workers": [worker], "allow_other_workers": True} if worker else {}
    return client.submit(task, *inputs, pure=False, **place)


def _map(held: Held, call: Call) -> Any:
    return call(held.value)


def _prepare(held: Held, call: Call) -> Held:
    return Held(call(held.value), held.n_bytes)


def _advance(held: Held, call: Call) -> Held:
    value = copy.copy(held.value)
    return Held(value, held.n_bytes, call(value))


def _result(held: Held) -> Any:
    return held.result


@dataclass(eq=False)
class ClusterShards:
    client: Client
    workers: Sequence[str]
    futures: list[Future]
    spans: Sequence[slice]

    def _submit(
        self,
        task: Callable[[Held, Call], Any],
        step: Callable[..., Any],
        shared: tuple[Any, ...],
        each: Sequence[Any] | None,
    ) -> list[Future]:
        own = [()] * len(self.futures) if each is None else [(item,) for item in each]
        return [
            submit(self.client, worker, task, future, Call(step, *arguments, *shared))
            for worker, future, arguments in zip(self.workers, self.futures, own, strict=True)
        ]

    def prepare(
        self, build: Callable[..., Any], *shared: Any, each: Sequence[Any] | None = None
    ) -> "ClusterShards":
        futures = self._submit(_prepare, build, shared, each)
        return ClusterShards(self.client, self.workers, futures, self.spans)

    def map(
        self, step: Callable[..., Any], *shared: Any, each: Sequence[Any] | None = None
    ) -> list[Any]:
        return self.client.gather(self._submit(_map, step, shared, each))

    def advance(
        self, step: Callable[..., Any], *shared: Any, each: Sequence[Any] | None = None
    ) -> list[Any]:
        self.futures = self._submit(_advance, step, shared, each)
        placed = zip(self.workers, self.futures, strict=True)
        return self.client.gather([submit(self.client, w, _result, held) for w, held in placed])
