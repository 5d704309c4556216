"""Fill the gaps in matrices of ratings, survey answers, network ties and measurements."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that importing the package costs nothing.
_HOMES = {
    "BaseCompleter": "base",
    "BayesianOrdinal": "completers.ordinal",
    "Completer": "protocol",
    "FoldInCompleter": "base",
    "Imputer": "imputer",
    "ODMC": "completers.odmc",
    "Observations": "data.observations",
    "OnlineCompleter": "base",
    "RLMC": "completers.rlmc",
    "PluginError": "registry",
    "ThresholdStrategy": "thresholds",
    "Units": "data.units",
    "describe": "registry",
    "unregister": "registry",
    "available": "registry",
    "compare": "evaluation",
    "completable": "closure",
    "complete": "filling",
    "complete_multiple": "filling",
    "create": "registry",
    "load": "persistence",
    "recommend": "recommending",
    "register": "registry",
    "save": "persistence",
}
_SUBMODULES = ["datasets", "distributed", "evaluation", "plotting", "testing"]
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBMODULES, "__version__"])
