"""Names for completers, from the entry points of installed packages and from ``register``."""

import multiprocessing
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Self, cast

lazy import cloudpickle

from discretemc._utils.params import check_choice
from discretemc.core.protocol import Completer, capabilities, offers
from discretemc.core.wrapping import fresh_copy, parameters_of

GROUPS = {"completer": "discretemc.completers", "threshold": "discretemc.thresholds"}
_KINDS = {group: kind for kind, group in GROUPS.items()}
_LIBRARY = "discretemc"


class PluginError(ImportError):
    """A registered name cannot be used. The message gives its package and the cause."""


@dataclass(frozen=True)
class Description:
    """One registered method.

    Attributes
    ----------
    name, kind, package : str
        ``kind`` is ``"completer"`` or ``"threshold"``.
    capabilities : tuple of str
        What it can do beyond ``fit`` and ``predict``, such as ``"probabilities"``.
    summary : str
        The first line of its docstring.
    problem : str or None
        Why it cannot be used, if it cannot.
    """

    name: str
    kind: str
    package: str
    capabilities: tuple[str, ...] = ()
    summary: str = ""
    problem: str | None = None


@dataclass(frozen=True)
class _Claim:
    """A package's claim on a name. Nothing is imported until ``load``."""

    name: str
    kind: str
    source: EntryPoint | type

    @property
    def package(self) -> str:
        if isinstance(self.source, type):
            return self.source.__module__.partition(".")[0]
        return self.source.dist.name if self.source.dist else self.source.module

    def may_give(self, cls: type) -> bool:
        """Whether this may be that class, judged without importing a stranger to it."""
        if isinstance(self.source, type):
            return self.source is cls
        if self.source.module in sys.modules:
            return True
        same_root = self.source.module.partition(".")[0] == cls.__module__.partition(".")[0]
        return same_root and self.source.attr == cls.__qualname__

    def load(self) -> type:
        if isinstance(self.source, type):
            return self.source
        try:
            return _require_completer_class(self.source.load())
        except (Exception, SystemExit) as error:
            raise PluginError(
                f"method {self.name!r} of the package {self.package} cannot be used: "
                f"{type(error).__name__}: {error}"
            ) from error


_REGISTERED: dict[str, list[_Claim]] = {}


@cache
def _installed() -> dict[str, list[_Claim]]:
    claims: dict[str, list[_Claim]] = {}
    points = entry_points()
    for group, kind in _KINDS.items():
        for point in points.select(group=group):
            claims.setdefault(point.name, []).append(_Claim(point.name, kind, point))
    return claims


def _claims() -> dict[str, list[_Claim]]:
    return _installed() | _REGISTERED


def _contenders(claims: list[_Claim]) -> list[_Claim]:
    """The claims on one name that count: a built-in's is the only one."""
    if len(claims) == 1:
        return claims
    return [claim for claim in claims if claim.package == _LIBRARY] or claims


def _require_completer_class(cls: Any) -> type:
    if not (isinstance(cls, type) and issubclass(cls, Completer)):
        raise TypeError(f"{cls!r} is no Completer, which is a class with fit and predict methods")
    return cls


def available(kind: str | None = None) -> list[str]:
    """The registered names, in alphabetical order. No plugin is imported.

    Parameters
    ----------
    kind : "completer" or "threshold", optional
        Only the names of that kind.

    Examples
    --------
    >>> "mixture" in available("completer")
    True
    """
    if kind is not None:
        check_choice("kind", kind, GROUPS)
    return sorted(
        name
        for name, claims in _claims().items()
        if any(kind in (None, claim.kind) for claim in _contenders(claims))
    )


def class_of(name: str) -> type:
    """The class registered under a name.

    Raises ValueError if there is no such name, and PluginError if it cannot be used.
    """
    if not isinstance(name, str):
        raise TypeError(f"a method's name must be text, not {name!r}")
    if name not in _claims():
        nearest = get_close_matches(name.lower(), available(), n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ValueError(
            f"there is no method named {name!r}.{hint} The methods are {', '.join(available())}"
        )
    contenders = _contenders(_claims()[name])
    if len(contenders) > 1:
        packages = " and ".join(sorted(claim.package for claim in contenders))
        raise PluginError(f"the packages {packages} both register {name!r}; uninstall one of them")
    return contenders[0].load()


def name_of(cls: type) -> str:
    """The name under which exactly this class is registered; ValueError if there is none."""
    for name, claims in _claims().items():
        claim, *rivals = _contenders(claims)
        with suppress(PluginError):
            if not rivals and claim.may_give(cls) and claim.load() is cls:
                return name
    raise ValueError(
        f"{cls.__qualname__} is not registered: give it an entry point, "
        f"or call dmc.register(name, {cls.__qualname__})"
    )


def create(name: str, /, **params: Any) -> Any:
    """A new completer of that name, with those parameters.

    Raises
    ------
    ValueError
        If no method has that name.
    PluginError
        If its package fails to import or gives no completer, or two packages use the name.

    Examples
    --------
    >>> create("odmc", rank=8)
    ODMC(rank=8)
    """
    return class_of(name)(**params)


def register(name: str, cls: type, *, kind: str = "completer") -> None:
    """Give a class a name in this process, as an entry point does for good.

    Registering a name again replaces the class, so that a notebook's cell can be rerun.
    The name of a built-in or of an installed plugin cannot be taken. An ``Imputer`` or a wrapper
    takes the name along to the worker processes of joblib and scikit-learn.

    Parameters
    ----------
    name : str
    cls : type
        A class with ``fit`` and ``predict``.
    kind : "completer" or "threshold"

    Examples
    --------
    >>> import discretemc as dmc
    >>> class Means(dmc.DoubleMean):
    ...     pass
    >>> register("means", Means)
    >>> create("means")
    Means()
    >>> unregister("means")
    """
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"a method's name must be some text, not {name!r}")
    check_choice("kind", kind, GROUPS)
    if name in _installed():
        owner = _contenders(_installed()[name])[0].package
        raise ValueError(f"the name {name!r} belongs to the package {owner}; choose another")
    _REGISTERED[name] = [_Claim(name, kind, _require_completer_class(cls))]


def unregister(name: str) -> None:
    """Forget a name that was given to ``register``."""
    if _REGISTERED.pop(name, None) is None:
        raise ValueError(f"{name!r} was not given to register")


class CarriesRegistrations:
    """A mixin for a scikit-learn estimator that takes a method by name.

    A worker process knows nothing of what was given to ``register`` here, so those classes travel
    in the estimator's pickle. An unfitted one takes them all, since a parameter search may set
    another name on arrival. A fitted one takes only those that it names.
    """

    def __getstate__(self) -> dict[str, Any]:
        state = dict(cast(Any, super()).__getstate__())
        names = set(_REGISTERED)
        if cast(Any, self).__sklearn_is_fitted__():
            names &= {value for value in state.values() if isinstance(value, str)}
        return state | {"_registrations": _pack(names)} if names else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        _unpack(state.pop("_registrations", {}))
        cast(Any, super()).__setstate__(state)

    def __copy__(self) -> Self:
        """A copy stays in this process, and needs none of that."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin


def _pack(names: set[str]) -> dict[str, bytes]:
    """Each is pickled apart, so that one that cannot travel hinders only those who ask for it."""
    packed = {}
    for name in sorted(names):
        with suppress(Exception):
            packed[name] = cloudpickle.dumps(_REGISTERED[name])
    return packed


def _unpack(packed: dict[str, bytes]) -> None:
    # A worker is reused, and may hold an older class. The main process keeps what it was given.
    is_worker = multiprocessing.parent_process() is not None
    for name, claims in packed.items():
        if name not in _installed() and (is_worker or name not in _REGISTERED):
            with suppress(Exception):
                _REGISTERED[name] = pickle.loads(claims)


def describe() -> list[Description]:
    """Every registered method, by name, those that cannot be used included. Imports them all.

    Examples
    --------
    >>> {method.name: "probabilities" in method.capabilities for method in describe()}["ordinal"]
    True
    """
    return [entry for name in available() for entry in _descriptions(name)]


def methods_with(ability: str) -> list[str]:
    """The names of the usable methods that offer it."""
    usable = [method.name for method in describe() if method.problem is None]
    return [name for name in usable if offers(class_of(name), ability)]


def _descriptions(name: str) -> Iterator[Description]:
    claims = _claims()[name]
    contenders = _contenders(claims)
    for claim in contenders:
        try:
            cls = class_of(name)
        except PluginError as error:
            yield Description(name, claim.kind, claim.package, problem=str(error))
        else:
            summary = (cls.__doc__ or "").strip().partition("\n")[0]
            yield Description(name, claim.kind, claim.package, tuple(capabilities(cls)), summary)
    for claim in claims:
        if not any(claim is contender for contender in contenders):
            problem = f"the package {claim.package} cannot take over the built-in name {name!r}"
            yield Description(name, claim.kind, claim.package, problem=problem)


def resolve(method: str | type | Completer, /, **settings: Any) -> Any:
    """A new, unfitted completer from a name, a class or an instance, which is left as it is.

    Each setting that is not None, such as ``random_state`` or ``n_jobs``, goes only where it is
    accepted: to the completer and to any that it wraps, unless they were given a value already.
    """
    cls = class_of(method) if isinstance(method, str) else method
    if not isinstance(cls, type):
        return fresh_copy(cls, **settings)
    accepted = parameters_of(_require_completer_class(cls))
    given = {name: value for name, value in settings.items() if value is not None}
    return cls(**{name: given[name] for name in given.keys() & accepted.keys()})
