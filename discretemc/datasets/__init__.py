"""Generated matrices with a planted truth, and the MovieLens ratings."""

from discretemc.datasets.movielens import load_movielens
from discretemc.datasets.planted import (
    Planted,
    make_counts,
    make_low_rank,
    make_ratings,
    make_survey,
)

__all__ = [
    "Planted",
    "load_movielens",
    "make_counts",
    "make_low_rank",
    "make_ratings",
    "make_survey",
]
