"""Models in an archive, as their registered name and their attributes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from typing import Any

from sklearn.exceptions import NotFittedError

from discretemc import registry
from discretemc._utils.files import PathLike
from discretemc._utils.records import RECORDS, build_record
from discretemc.core import archive
from discretemc.core.archive import ArchiveError
from discretemc.core.wrapping import parameters_of
from discretemc.persistence import migrations
from discretemc.persistence.checking import MismatchError, Shapes, check_tree
from discretemc.persistence.shapes import shapes_of
from discretemc.tables import Schema

# The library's own estimators that are no method, and so have no name in the registry.
_UNREGISTERED = {
    "Imputer": "discretemc.filling.imputer",
    "Indicators": "discretemc.completers.indicators",
    "GridSearch": "discretemc.evaluation.search",
}
_OWN_PREFIX = "discretemc:"


def _name_of(cls: type) -> str:
    is_own = _UNREGISTERED.get(cls.__qualname__) == cls.__module__
    return _OWN_PREFIX + cls.__qualname__ if is_own else registry.name_of(cls)


def _class_of(name: str) -> type:
    own = name.removeprefix(_OWN_PREFIX)
    if own != name and own in _UNREGISTERED:
        return getattr(import_module(_UNREGISTERED[own]), own)
    return registry.class_of(name)


def _attributes(model: Any) -> dict[str, Any]:
    """All that the model holds, less what it can work out again."""
    state: Any = object.__getstate__(model)  # a pair, if the class has slots
    parts = state if isinstance(state, tuple) else [state]
    return {
        name: value
        for part in parts
        for name, value in (part or {}).items()
        if not isinstance(getattr(type(model), name, None), cached_property)
    }


def _rebuild(cls: type, attributes: dict[str, Any]) -> Any:
    model: Any = object.__new__(cls)
    if hasattr(cls, "get_params"):  # a parameter added since the file was written gets its default
        parameters = parameters_of(cls).values()
        attributes = {
            p.name: p.default for p in parameters if p.default is not p.empty
        } | attributes
    for name, value in attributes.items():
        object.__setattr__(model, name, value)
    return model


@contextmanager
def _naming_damage(name: str, fields: dict[str, Any]) -> Iterator[None]:
    """A migration meets a damaged array before the check does, and cannot say which it was."""
    as_saved = dict(fields)
    try:
        yield
    except MismatchError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        for field, value in as_saved.items():
            check_tree(value, _shapes_if_fitted, f"{name}.{field}")
        raise ValueError(f"the parts of {name} do not fit each other ({error!r})") from error


class _ByName:
    """Models as their registered name and their attributes."""

    def split(self, model: Any) -> tuple[str, dict[str, Any]]:
        if hasattr(type(model), "_in_full"):  # it has put off part of its fit
            model = model._in_full
        return _name_of(type(model)), _attributes(model)

    def builder(self, name: str, version: int) -> Callable[[dict[str, Any]], Any]:
        try:
            cls = _class_of(name)
        except (ValueError, registry.PluginError) as error:
            raise ArchiveError(
                f"the saved model needs the plugin that provides the method {name!r}: {error}"
            ) from error

        def build(attributes: dict[str, Any]) -> Any:
            with _naming_damage(cls.__name__, attributes):
                return _rebuild(cls, migrations.upgraded_model(cls, attributes, version))

        return build

    def record(self, name: str, fields: dict[str, Any], version: int) -> Any:
        with _naming_damage(name, fields):
            upgraded = migrations.upgraded_record(name, fields, version)
        return build_record(name, upgraded) if isinstance(upgraded, dict) else upgraded

    def check(self, model: Any) -> None:
        if not _is_saveable(model):
            raise ValueError(f"it holds a {type(model).__name__} in place of a model")
        check_fitted_state(model)


def _is_saveable(value: Any) -> bool:
    return isinstance(value, Schema) or (hasattr(value, "fit") and not isinstance(value, type))


def _is_fitted(model: Any) -> bool:
    if hasattr(model, "__sklearn_is_fitted__"):
        return bool(model.__sklearn_is_fitted__())
    parameters = parameters_of(model.__class__)
    return any(
        name.lstrip("_") not in parameters and value is not None
        for name, value in _attributes(model).items()
    )


def _shapes_if_fitted(value: Any) -> list[Shapes]:
    """A wrapper also holds the unfitted completer that it was given."""
    kind: type = type(value)
    is_model = hasattr(value, "fit") and kind not in RECORDS.values()
    return [] if is_model and not _is_fitted(value) else shapes_of(kind)


def check_fitted_state(model: Any) -> None:
    """A ValueError that names the part, unless the model's arrays are as declared."""
    check_tree(model, _shapes_if_fitted, type(model).__name__)


def save(model: Any, path: PathLike) -> None:
    """Write a fitted completer, ``Imputer`` or ``Schema`` to one file, atomically, with no pickle.

    The file of a built-in method holds the entries that it was fitted on, and their labels.

    Raises
    ------
    NotFittedError
        If the model is not fitted.
    ValueError
        If its class, or that of a completer in it, is not registered.
    TypeError
        If it holds something that only pickle could store.

    Examples
    --------
    >>> import tempfile
    >>> import discretemc as dmc
    >>> model = dmc.create("doublemean").fit(dmc.Observations([0, 1], ["a", "b"], [2.5, 4.0]))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/model.dmc")
    ...     loaded = load(f"{folder}/model.dmc")
    >>> loaded.predict([0], ["b"]).tolist() == model.predict([0], ["b"]).tolist()
    True
    """
    if not _is_saveable(model):
        raise TypeError(f"save takes a fitted model and then a path, not {model!r} first")
    if not isinstance(model, Schema) and not _is_fitted(model):
        raise NotFittedError(f"this {type(model).__name__} is not fitted yet; call fit before save")
    archive.write(path, "model", model, _ByName())


def load(path: PathLike) -> Any:
    """The model that ``save`` wrote. Its predictions and later updates are the original's.

    Raises
    ------
    ArchiveError
        A ValueError: the file is truncated, foreign or newer, its arrays do not fit each other,
        or it needs a missing plugin.

    Examples
    --------
    >>> import discretemc as dmc
    >>> data = dmc.datasets.make_ratings(60, 30, random_state=0)
    >>> dmc.save(dmc.TwoFactor().fit(data.train), "ratings.dmc")
    >>> load("ratings.dmc").predict([0, 1], [5, 6]).shape
    (2,)
    """
    return archive.read(path, "model", _ByName())
