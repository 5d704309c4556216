"""Round to the nearest level."""

from discretemc.thresholds.strategy import ThresholdStrategy


class RoundThresholds(ThresholdStrategy):
    """The nearest level to each estimate of a completer, the lower in a tie.

    Nothing is held out, so the completer is fitted once. The parameters and attributes are those
    of ``ThresholdStrategy``.
    """

    learns = False
