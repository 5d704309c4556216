"""Fill the gaps in matrices of ratings, survey answers, network ties and measurements.

Every name loads on first use, so that importing the package costs nothing.
"""

from discretemc._utils import openmp as _openmp  # noqa: F401  must load before a fork
lazy from discretemc import datasets as datasets
lazy from discretemc import distributed as distributed
lazy from discretemc import evaluation as evaluation
lazy from discretemc import plotting as plotting
lazy from discretemc import testing as testing
lazy from discretemc.completers.auto import Auto
lazy from discretemc.completers.closure import completable
lazy from discretemc.completers.doublemean import DoubleMean
lazy from discretemc.completers.grouse import GROUSE
lazy from discretemc.completers.ialm import IALM
lazy from discretemc.completers.indicators import Indicators
lazy from discretemc.completers.mixture import BayesianMixture
lazy from discretemc.completers.odmc import ODMC
lazy from discretemc.completers.optspace import OptSpace
lazy from discretemc.completers.ordinal import BayesianOrdinal
lazy from discretemc.completers.rankers import EASE, Popular
lazy from discretemc.completers.rankk import RankK
lazy from discretemc.completers.rdmc import RDMC
lazy from discretemc.completers.rlmc import RLMC
lazy from discretemc.completers.softimpute import SoftImpute
lazy from discretemc.completers.svd import SVD
lazy from discretemc.completers.svt import SVT
lazy from discretemc.completers.twofactor import TwoFactor
lazy from discretemc.core.base import BaseCompleter, FoldInCompleter, OnlineCompleter
lazy from discretemc.core.forwarding import WrappingCompleter
lazy from discretemc.core.protocol import Completer, offers
lazy from discretemc.data.connectivity import UnconnectedColumnsWarning
lazy from discretemc.data.observations import Observations
lazy from discretemc.data.units import Units
lazy from discretemc.evaluation import GridSearch, compare
lazy from discretemc.filling import MultipleImputation, complete, complete_multiple
lazy from discretemc.filling.imputer import Imputer
lazy from discretemc.filling.pooling import joint_test, pool
lazy from discretemc.persistence import load, save
lazy from discretemc.ranking.recommending import recommend
lazy from discretemc.ranking.similarity import similar
lazy from discretemc.registry import PluginError, available, create, describe, register, unregister
lazy from discretemc.tables import Schema
lazy from discretemc.thresholds import (
    GridThresholds,
    OptimalThresholds,
    RoundThresholds,
    ThresholdStrategy,
)

__version__ = "0.2.0"
__all__ = [
    "EASE",
    "GROUSE",
    "IALM",
    "ODMC",
    "RDMC",
    "RLMC",
    "SVD",
    "SVT",
    "Auto",
    "BaseCompleter",
    "BayesianMixture",
    "BayesianOrdinal",
    "Completer",
    "DoubleMean",
    "FoldInCompleter",
    "GridSearch",
    "GridThresholds",
    "Imputer",
    "Indicators",
    "MultipleImputation",
    "Observations",
    "OnlineCompleter",
    "OptSpace",
    "OptimalThresholds",
    "PluginError",
    "Popular",
    "RankK",
    "RoundThresholds",
    "Schema",
    "SoftImpute",
    "ThresholdStrategy",
    "TwoFactor",
    "UnconnectedColumnsWarning",
    "Units",
    "WrappingCompleter",
    "available",
    "compare",
    "completable",
    "complete",
    "complete_multiple",
    "create",
    "describe",
    "joint_test",
    "load",
    "offers",
    "pool",
    "recommend",
    "register",
    "save",
    "similar",
    "unregister",
]


def __dir__() -> list[str]:
    # help() fetches all that is listed, and some subpackages need extras that may be absent.
    return sorted([*__all__, "datasets", "evaluation", "testing", "__version__"])
