"""Fill the gaps in matrices of ratings, survey answers, network ties and measurements."""

import lazy_loader as _lazy

from discretemc._utils import openmp as _openmp  # noqa: F401  must load before a fork

__version__ = "0.2.0"

# Names load on first use, so that importing the package costs nothing. The stub lists them.
__getattr__, _, _names = _lazy.attach_stub(__name__, __file__)

_SUBPACKAGES = {"datasets", "distributed", "evaluation", "plotting", "testing"}
__all__ = [name for name in _names if name not in _SUBPACKAGES]


def __dir__() -> list[str]:
    # help() fetches all that is listed, and some subpackages need extras that may be absent.
    return sorted([*__all__, "datasets", "evaluation", "testing", "__version__"])
