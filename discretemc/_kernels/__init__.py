"""Compiled loops: arrays in, arrays out. Callers check shapes and indices.

``from discretemc._kernels import sgd`` gives the best build that this CPU can run.
``DISCRETEMC_KERNELS=baseline`` forces the portable one.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def load(name: str, build: str) -> ModuleType:
    return import_module(f"{__name__}.{build}.{name}")


def runnable_builds() -> list[str]:
    """The builds that are installed and suit this CPU, the fastest last."""
    has_avx2 = load("cpu", "baseline").has_avx2() and find_spec(f"{__name__}.avx2.cpu")
    return ["baseline", "avx2"] if has_avx2 else ["baseline"]


BUILD = os.environ.get("DISCRETEMC_KERNELS") or runnable_builds()[-1]
if BUILD not in runnable_builds():
    raise ImportError(
        f"DISCRETEMC_KERNELS={BUILD!r} cannot run here; choose from {runnable_builds()}"
    )


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_") or not find_spec(f"{__name__}.{BUILD}.{name}"):
        raise AttributeError(f"there is no compiled kernel named {name!r}")
    globals()[name] = module = load(name, BUILD)
    return module
