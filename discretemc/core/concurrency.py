"""What lets threads share a model: writers take turns, and readers see one whole state.

A writer never changes a model's ``__dict__``. It builds another, and swaps that in at the end.
"""

import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

Model = TypeVar("Model")
Method = TypeVar("Method", bound=Callable[..., Any])

# Kept outside the models, which must pickle, clone and save. A lock lasts while it is in use.
_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_locks_guard = threading.Lock()


def _forget_locks() -> None:
    """A forked child has none of the threads that held them."""
    global _locks, _locks_guard
    _locks, _locks_guard = WeakValueDictionary(), threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_locks)


def write_lock(model: object) -> threading.RLock:
    """The lock to hold from reading a model's state until its successor is in place."""
    with _locks_guard:
        return _locks.setdefault(id(model), threading.RLock())


def snapshot(model: Model) -> Model:
    """The model as it is now, which later fits and updates leave alone. Nothing is copied."""
    view = object.__new__(type(model))
    view.__dict__ = model.__dict__
    return view


def on_snapshot(method: Method) -> Method:
    """Make a method that only reads the model see one state from start to end."""

    @wraps(method)
    def reading(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return method(snapshot(self), *args, **kwargs)

    return cast(Method, reading)
