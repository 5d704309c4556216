"""Shards as Dask futures. The scheduler rebuilds a lost one from the tasks that made it."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from distributed import Client, Future, get_worker
from distributed.protocol import pickle

from discretemc._utils.threads import WORKER_THREADS, single_threaded_blas


class Held:
    """A shard on its worker. Stating its size keeps the scheduler from moving it about."""

    def __init__(self, value: Any, n_bytes: int, result: Any = None) -> None:
        self.value, self.n_bytes, self.result = value, n_bytes, result

    def __sizeof__(self) -> int:
        return self.n_bytes


class Call:
    """A function and its later arguments, opaque so that Dask neither searches nor hashes them.

    ``n_together`` calls run on the same worker at once, and share its threads.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any, n_together: int = 1) -> None:
        self.function, self.arguments, self.n_together = function, arguments, n_together

    def __call__(self, first: Any, shared: bytes | None = None) -> Any:
        last = pickle.loads(shared) if shared else ()
        n_threads = max(1, get_worker().state.nthreads // self.n_together)
        with WORKER_THREADS.set(n_threads), single_threaded_blas():
            return self.function(first, *self.arguments, *last)


class _Parcel:
    def __init__(self, content: bytes) -> None:
        self.content = content


def _unwrap(parcel: _Parcel) -> bytes:
    return parcel.content


def share(client: Client, arguments: tuple[Any, ...]) -> Future | None:
    """Send arguments once, however many calls need them. Each call unpickles a copy of its own."""
    return submit(client, None, _unwrap, _Parcel(pickle.dumps(arguments))) if arguments else None


def submit(client: Client, worker: str | None, task: Callable[..., Any], *inputs: Any) -> Future:
    """Run a task on that worker or, if it has died, on another."""
    place = {"workers": [worker], "allow_other_workers": True} if worker else {}
    return client.submit(task, *inputs, pure=False, **place)


def spread(places: Sequence[str | None], workers: Sequence[str]) -> list[str | None]:
    """A worker for each shard: as even a load as can be, with the fewest moves from ``places``."""
    if not workers:
        return [None] * len(places)
    owned: dict[str, list[int]] = {worker: [] for worker in sorted(workers)}
    for shard, place in enumerate(places):
        if place in owned:
            owned[place].append(shard)
    for shard, place in enumerate(places):
        if place not in owned:
            min(owned.values(), key=len).append(shard)
    while True:
        most, least = max(owned.values(), key=len), min(owned.values(), key=len)
        if len(most) <= len(least) + 1:
            break
        least.append(most.pop())
    worker_of = {shard: worker for worker, shards in owned.items() for shard in shards}
    return [worker_of[shard] for shard in range(len(places))]


def _map(held: Held, call: Call, shared: bytes | None) -> Any:
    return call(held.value, shared)


def _prepare(held: Held, call: Call, shared: bytes | None) -> Held:
    return Held(call(held.value, shared), held.n_bytes)


def _advance(held: Held, call: Call, shared: bytes | None) -> Held:
    value = copy.copy(held.value)
    return Held(value, held.n_bytes, call(value, shared))


def _result(held: Held) -> Any:
    return held.result


@dataclass(eq=False)
class ClusterShards:
    """``Shards`` on a cluster. Each step spreads them over the workers that are there by then."""

    client: Client
    places: Sequence[str | None]
    futures: list[Future]
    spans: Sequence[slice]

    def _submit(
        self,
        task: Callable[[Held, Call, bytes | None], Any],
        step: Callable[..., Any],
        shared: tuple[Any, ...],
        each: Sequence[Any] | None,
    ) -> list[Future]:
        parcel = share(self.client, shared)
        self.places = spread(self.places, list(self.client.nthreads()))
        load = Counter(self.places)
        own = [()] * len(self.futures) if each is None else [(item,) for item in each]
        futures = []
        for worker, held, arguments in zip(self.places, self.futures, own, strict=True):
            call = Call(step, *arguments, n_together=load[worker])
            futures.append(submit(self.client, worker, task, held, call, parcel))
        return futures

    def prepare(
        self, build: Callable[..., Any], *shared: Any, each: Sequence[Any] | None = None
    ) -> ClusterShards:
        futures = self._submit(_prepare, build, shared, each)
        return ClusterShards(self.client, self.places, futures, self.spans)

    def map(
        self, step: Callable[..., Any], *shared: Any, each: Sequence[Any] | None = None
    ) -> list[Any]:
        return self.client.gather(self._submit(_map, step, shared, each))

    def advance(
        self, step: Callable[..., Any], *shared: Any, each: Sequence[Any] | None = None
    ) -> list[Any]:
        self.futures = self._submit(_advance, step, shared, each)
        placed = zip(self.places, self.futures, strict=True)
        return self.client.gather([submit(self.client, w, _result, held) for w, held in placed])
