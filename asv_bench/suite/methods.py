"""Time, memory and held-out error of every method that estimates values."""

from .inputs import REAL_DATA, cases, shipped

# Written out, since the list must be the same whichever commit is being measured.
METHODS = [
    *["doublemean", "twofactor"],
    *["auto", "mixture", "ordinal", "odmc", "rlmc"],
    *["softimpute", "svd", "svt", "ialm", "grouse", "optspace", "rankk", "rdmc"],
    *["round", "grid", "optimal"],
    *["knn", "shares"],
]
DATA = cases("small", "ratings", "tall", *(["ml-100k", "bfi"] if REAL_DATA else []))

params = (cases(*METHODS), DATA)
Fit, Predict = shipped.Fit, shipped.Predict


class Error(shipped.Error):
    params = (METHODS, DATA)  # even a quick run fits every method here
