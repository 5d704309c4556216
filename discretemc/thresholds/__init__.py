"""Threshold strategies: completers that turn the estimates of another into levels."""

from discretemc.thresholds.grid import GridThresholds
from discretemc.thresholds.nearest import RoundThresholds
from discretemc.thresholds.optimal import OptimalThresholds
from discretemc.thresholds.strategy import ThresholdStrategy

__all__ = ["GridThresholds", "OptimalThresholds", "RoundThresholds", "ThresholdStrategy"]
