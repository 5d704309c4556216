"""Fill the gaps in matrices of ratings, survey answers, network ties and measurements."""

from importlib import import_module

__version__ = "0.1.0"

# Names load on first use, so that importing the package costs nothing. Type checkers and editors
# need them in the stub, whose lines read "from .home import name as name".
with open(f"{__file__}i", encoding="utf-8") as _stub:
    _HOMES = {words[3]: words[1] for words in map(str.split, _stub) if words[:1] == ["from"]}

__all__ = [name for name, home in _HOMES.items() if home != "."]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _HOMES[name] == ".":
        return import_module(f".{name}", __name__)
    globals()[name] = value = getattr(import_module(_HOMES[name], __name__), name)
    return value


def __dir__() -> list[str]:
    # help() fetches all that is listed, and some subpackages need extras that may be absent.
    return sorted([*__all__, "datasets", "evaluation", "testing", "__version__"])
