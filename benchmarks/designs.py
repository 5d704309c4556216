"""Simulated studies with known answers, to see whether an imputation is valid.

Each design draws a complete table, hides cells, and names the estimates that an analyst would
make. Variables and noise are standard normal unless the code says otherwise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm

Generator = np.random.Generator
Estimates = dict[str, tuple[float, float]]
"""Each term's estimate and its variance."""


@dataclass(frozen=True)
class Design:
    """``draw`` gives a table with gaps; ``analyse`` estimates the terms of ``truth`` from it."""

    draw: Callable[[Generator], pd.DataFrame]
    analyse: Callable[[pd.DataFrame], Estimates]
    truth: dict[str, float]


def mean_of(column: pd.Series) -> tuple[float, float]:
    return column.mean(), column.var() / len(column)


def regression(outcome: pd.Series, predictors: pd.DataFrame) -> Estimates:
    """The slopes of least squares with an intercept."""
    design = np.column_stack([np.ones(len(outcome)), predictors.to_numpy(float)])
    inverse = np.linalg.inv(design.T @ design)
    slopes = inverse @ design.T @ outcome.to_numpy(float)
    noise = np.square(outcome - design @ slopes).sum() / (len(design) - len(slopes))
    variances = noise * np.diag(inverse)
    return {name: (slopes[k], variances[k]) for k, name in enumerate(predictors, 1)}


def hidden(column: pd.Series, chance: float | np.ndarray, rng: Generator) -> pd.Series:
    return column.mask(rng.random(len(column)) < chance)


def dropout(n_visits: int = 4, n_rows: int = 500) -> Design:
    """Visits that correlate at 0.7. A high value makes a person likelier to leave for good."""
    # About the same share stays to the end, however many visits there are.
    intercept = -1.7 - np.log((n_visits - 1) / 3)

    def draw(rng: Generator) -> pd.DataFrame:
        visits = rng.standard_normal((n_rows, n_visits))
        for visit in range(1, n_visits):
            visits[:, visit] = 0.7 * visits[:, visit - 1] + 0.51**0.5 * visits[:, visit]
        leaves = rng.random((n_rows, n_visits - 1)) < expit(intercept + visits[:, :-1])
        visits[:, 1:][leaves.cumsum(axis=1) > 0] = np.nan
        return pd.DataFrame(visits, columns=[f"visit{k + 1}" for k in range(n_visits)])

    def analyse(table: pd.DataFrame) -> Estimates:
        first, last = table.iloc[:, 0], table.iloc[:, -1]
        fisher_z = np.arctanh(first.corr(last)), 1 / (n_rows - 3)
        return {"last mean": mean_of(last), "correlation": fisher_z}

    truth = {"last mean": 0.0, "correlation": np.arctanh(0.7 ** (n_visits - 1))}
    return Design(draw, analyse, truth)


def linear(
    slopes: Sequence[float], correlation: float, *, n_rows: int = 500, by_x1: bool = True
) -> Design:
    """A regression whose outcome is hidden according to x1, or else 40% of it at random."""
    names = [f"x{k + 1}" for k in range(len(slopes))]

    def draw(rng: Generator) -> pd.DataFrame:
        common, own = rng.standard_normal((n_rows, 1)), rng.standard_normal((n_rows, len(names)))
        table = pd.DataFrame(correlation**0.5 * common + (1 - correlation) ** 0.5 * own)
        table.columns = names
        outcome = table @ np.asarray(slopes) + rng.standard_normal(n_rows)
        chance = expit(-0.5 + 1.2 * table["x1"].to_numpy()) if by_x1 else 0.4
        return table.assign(y=hidden(outcome, chance, rng))

    def analyse(table: pd.DataFrame) -> Estimates:
        return {"mean": mean_of(table["y"])} | regression(table["y"], table[names])

    return Design(draw, analyse, {"mean": 0.0, "x1": slopes[0], "x2": slopes[1]})


def nominal(n_rows: int = 500) -> Design:
    """Four groups in words, each with its own effect and its own share of gaps."""
    groups = np.array(["north", "east", "south", "west"])
    effects, chances = np.array([0, 1.5, -0.5, 0.5]), np.array([0.2, 0.7, 0.1, 0.4])

    def draw(rng: Generator) -> pd.DataFrame:
        group, x = rng.integers(4, size=n_rows), rng.standard_normal(n_rows)
        y = pd.Series(effects[group] + 0.5 * x + rng.standard_normal(n_rows))
        return pd.DataFrame({"group": groups[group], "x": x, "y": hidden(y, chances[group], rng)})

    def analyse(table: pd.DataFrame) -> Estimates:
        predictors = table[["x"]].assign(**{name: table["group"] == name for name in groups[1:]})
        return {"mean": mean_of(table["y"])} | regression(table["y"], predictors)

    return Design(draw, analyse, {"mean": effects.mean(), "east": effects[1]})


def income(n_rows: int = 1000) -> Design:
    """An amount that is zero for some, and lognormal for the rest."""
    zero_chance = lambda x: expit(-1 - 0.8 * x)  # noqa: E731

    def draw(rng: Generator) -> pd.DataFrame:
        x = rng.standard_normal(n_rows)
        amount = pd.Series(np.exp(0.5 * x + 0.6 * rng.standard_normal(n_rows)))
        amount[rng.random(n_rows) < zero_chance(x)] = 0
        return pd.DataFrame({"x": x, "income": hidden(amount, expit(-0.8 + 0.8 * x), rng)})

    def analyse(table: pd.DataFrame) -> Estimates:
        return {"mean": mean_of(table["income"]), "zeros": mean_of(table["income"] == 0)}

    over_x = partial(norm.expect, lb=-10, ub=10)
    mean = over_x(lambda x: (1 - zero_chance(x)) * np.exp(0.5 * x + 0.6**2 / 2))
    return Design(draw, analyse, {"mean": mean, "zeros": over_x(zero_chance)})


def products(n_rows: int = 500) -> Design:
    """An interaction and a square, neither of which is a column of the table."""

    def draw(rng: Generator) -> pd.DataFrame:
        x, z = rng.standard_normal(n_rows), rng.integers(2, size=n_rows)
        y = pd.Series(0.5 * (x + z + x * z) + 0.3 * x**2 + rng.standard_normal(n_rows))
        return pd.DataFrame({"x": x, "z": z, "y": hidden(y, 0.4, rng)})

    def analyse(table: pd.DataFrame) -> Estimates:
        x, z = table["x"], table["z"]
        return regression(table["y"], table[["x", "z"]].assign(interaction=x * z, square=x**2))

    return Design(draw, analyse, {"interaction": 0.5, "square": 0.3})


WEAK_SLOPES = (0.5, -0.3, 0.3, 0.2, -0.2, 0.2, 0, 0)
DESIGNS = {
    "dropout": dropout(),
    "three": linear((0.5, -0.3), 0.3),
    "weak": linear(WEAK_SLOPES, 0.1, by_x1=False),
    "large": linear(WEAK_SLOPES, 0.1, n_rows=20_000),
    "nominal": nominal(),
    "income": income(),
    "products": products(),
}
