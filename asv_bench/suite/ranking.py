"""Time, memory and held-out ranking error of the methods that are meant to recommend."""

from .inputs import REAL_DATA, cases, shipped

Fit, Ranking = shipped.Fit, shipped.Ranking

METHODS = ["popular", "ease", "odmc", "ordinal"]
params = (METHODS, cases("chosen", *(["ml-100k"] if REAL_DATA else [])))
