"""The public names. `__init__.py` reads this list, and loads each on first use."""

from . import datasets as datasets
from . import distributed as distributed
from . import evaluation as evaluation
from . import plotting as plotting
from . import testing as testing
from .completers.closure import completable as completable
from .completers.odmc import ODMC as ODMC
from .completers.ordinal import BayesianOrdinal as BayesianOrdinal
from .completers.rlmc import RLMC as RLMC
from .core.base import BaseCompleter as BaseCompleter
from .core.base import FoldInCompleter as FoldInCompleter
from .core.base import OnlineCompleter as OnlineCompleter
from .core.protocol import Completer as Completer
from .data.observations import Observations as Observations
from .data.units import Units as Units
from .evaluation import compare as compare
from .filling import complete as complete
from .filling import complete_multiple as complete_multiple
from .filling.imputer import Imputer as Imputer
from .persistence import load as load
from .persistence import save as save
from .ranking.recommending import recommend as recommend
from .registry import PluginError as PluginError
from .registry import available as available
from .registry import create as create
from .registry import describe as describe
from .registry import register as register
from .registry import unregister as unregister
from .thresholds import ThresholdStrategy as ThresholdStrategy

__version__: str
