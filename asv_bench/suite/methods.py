"""Time, memory and held-out error of every method that estimates values."""

from .inputs import REAL_DATA, cases, shipped

Fit, Predict, Error = shipped.Fit, shipped.Predict, shipped.Error

# Written out, since the list must be the same whichever commit is being measured.
METHODS = [
    *["auto", "mixture", "ordinal", "odmc", "rlmc"],
    *["softimpute", "svd", "svt", "ialm", "grouse", "optspace", "rankk", "rdmc"],
    *["doublemean", "twofactor"],
    *["round", "grid", "optimal"],
    *["knn", "shares"],
]
params = (METHODS, cases("small", "ratings", "tall", *(["ml-100k", "bfi"] if REAL_DATA else [])))
