"""Round to the nearest level."""

from discretemc.thresholds.strategy import ThresholdStrategy


class RoundThresholds(ThresholdStrategy):
    """The nearest level to each estimate of a completer, the lower in a tie.

    Nothing is held out, so the completer is fitted once. The parameters and attributes are those
    of ``ThresholdStrategy``.

    Examples
    --------
    >>> from discretemc.datasets import make_ratings
    >>> data = make_ratings(60, 30, random_state=0)
    >>> model = RoundThresholds("twofactor", random_state=0).fit(data.train)
    >>> model.thresholds_.tolist()
    [1.5, 2.5, 3.5, 4.5]
    """

    learns = False
