"""What lets threads share a model: writers take turns, and readers see one whole state.

A writer never changes a model's ``__dict__``. It builds another, and swaps that in at the end.
"""

import inspect
import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, cast
from weakref import WeakValueDictionary

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from discretemc.core.protocol import QUERIES

# Kept outside the models, which must pickle, clone and save. A lock lasts while it is in use.
_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_locks_guard = threading.Lock()


def _forget_locks() -> None:
    """A forked child has none of the threads that held them."""
    global _locks, _locks_guard
    _locks, _locks_guard = WeakValueDictionary(), threading.Lock()


os.register_at_fork(after_in_child=_forget_locks)


def write_lock(model: object) -> threading.RLock:
    """The lock to hold from reading a model's state until its successor is in place."""
    with _locks_guard:
        return _locks.setdefault(id(model), threading.RLock())


def snapshot[Model](model: Model) -> Model:
    """The model as it is now, which later fits and updates leave alone. Nothing is copied."""
    view = object.__new__(type(model))
    view.__dict__ = model.__dict__
    return view


def _on_snapshot[Method: Callable[..., Any]](method: Method) -> Method:
    """Make a method that only reads the model see one state from start to end."""

    @wraps(method)
    def reading(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return method(snapshot(self), *args, **kwargs)

    return cast(Method, reading)


class SharedModel(BaseEstimator):
    """A model whose queries, a subclass's own too, see it whole while another thread updates it."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in QUERIES:
            if inspect.isfunction(vars(cls).get(name)):
                setattr(cls, name, _on_snapshot(vars(cls)[name]))

    def __sklearn_is_fitted__(self) -> bool:
        return "observations_" in vars(self)

    def check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
