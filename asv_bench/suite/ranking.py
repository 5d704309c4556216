"""Time, memory and held-out ranking error of the methods that are meant to recommend."""

from .inputs import REAL_DATA, cases, shipped

METHODS = ["popular", "ease", "odmc", "ordinal"]
DATA = cases("chosen", *(["ml-100k"] if REAL_DATA else []))

params = (cases(*METHODS), DATA)
Fit = shipped.Fit


class Ranking(shipped.Ranking):
    params = (METHODS, DATA)  # even a quick run fits every method here
