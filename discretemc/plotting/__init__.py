"""Pictures of tables, imputations, thresholds, calibration and comparisons.

Each function returns a Matplotlib figure, to show or save.
"""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError("plots need Matplotlib: pip install matplotlib") from error

from discretemc.plotting.calibration import plot_calibration
from discretemc.plotting.comparison import plot_comparison
from discretemc.plotting.imputation import plot_gaps, plot_imputed, plot_traces
from discretemc.plotting.table import plot_table
from discretemc.plotting.thresholds import plot_thresholds

__all__ = [
    "plot_calibration",
    "plot_comparison",
    "plot_gaps",
    "plot_imputed",
    "plot_table",
    "plot_thresholds",
    "plot_traces",
]
