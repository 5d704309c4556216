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
from scipy.stats import norm, poisson

from benchmarks.analyses import Estimates, glm, mean_of, pick, regression

Generator = np.random.Generator


@dataclass(frozen=True)
class Design:
    """``draw`` gives a table with gaps; ``analyse`` estimates the terms of ``truth`` from it."""

    draw: Callable[[Generator], pd.DataFrame]
    analyse: Callable[[pd.DataFrame], Estimates]
    truth: dict[str, float]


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
        first, last = table["visit1"], table[f"visit{n_visits}"]
        fisher_z = np.arctanh(np.corrcoef(first, last)[0, 1]), 1 / (n_rows - 3)
        return {"last mean": mean_of(last), "correlation": fisher_z}

    truth = {"last mean": 0.0, "correlation": np.arctanh(0.7 ** (n_visits - 1))}
    return Design(draw, analyse, truth)


def linear(
    slopes: Sequence[float], correlation: float, *, n_rows: int = 500, by_x1: bool = True
) -> Design:
    """A regression whose outcome is hidden according to x1, or else 40% of it at random."""
    names = [f"x{k + 1}" for k in range(len(slopes))]

    def draw(rng: Generator) -> pd.DataFrame:
        table = correlated(n_rows, len(names), correlation, rng)
        outcome = table @ np.asarray(slopes) + rng.standard_normal(n_rows)
        chance = expit(-0.5 + 1.2 * table["x1"].to_numpy()) if by_x1 else 0.4
        return table.assign(y=hidden(outcome, chance, rng))

    def analyse(table: pd.DataFrame) -> Estimates:
        return {"mean": mean_of(table["y"])} | regression(table["y"], pick(table, *names))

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
        predictors = {"x": table["x"]} | {name: table["group"] == name for name in groups[1:]}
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
        return regression(table["y"], {"x": x, "z": z, "interaction": x * z, "square": x**2})

    return Design(draw, analyse, {"interaction": 0.5, "square": 0.3})


def correlated(n_rows: int, n_cols: int, correlation: float, rng: Generator) -> pd.DataFrame:
    """Standard normal columns x1, x2, ... of which every pair has that correlation."""
    common, own = rng.standard_normal((n_rows, 1)), rng.standard_normal((n_rows, n_cols))
    values = correlation**0.5 * common + (1 - correlation) ** 0.5 * own
    return pd.DataFrame(values, columns=[f"x{k + 1}" for k in range(n_cols)])


def hidden_by(column: pd.Series, cause: pd.Series, rng: Generator, odds: float = -0.8) -> pd.Series:
    """The column with about a third hidden, mostly where the cause is high."""
    return hidden(column, expit(odds + 0.8 * (cause - cause.mean()) / cause.std()).to_numpy(), rng)


def standard_normal(rng: Generator, n_rows: int) -> np.ndarray:
    return rng.standard_normal(n_rows)


def two_slopes(
    gaps: dict[str, str],
    *,
    n_rows: int = 500,
    n_predictors: int = 3,
    x1: Callable[[pd.Series], pd.Series | np.ndarray] = lambda x: x,
    x1_mean: float = 0.0,
    noise: Callable[[Generator, int], np.ndarray] = standard_normal,
) -> Design:
    """y = .5 x1 - .3 x2 + noise, among more x's. ``gaps`` says which column hides which.

    ``x1`` gives that predictor another distribution, whose mean is ``x1_mean``.
    """

    def draw(rng: Generator) -> pd.DataFrame:
        table = correlated(n_rows, n_predictors, 0.3, rng)
        table["x1"] = x1(table["x1"])
        table["y"] = 0.5 * table["x1"] - 0.3 * table["x2"] + noise(rng, n_rows)
        return table.assign(**{col: hidden_by(table[col], table[gaps[col]], rng) for col in gaps})

    def analyse(table: pd.DataFrame) -> Estimates:
        means = {"mean y": mean_of(table["y"]), "mean x1": mean_of(table["x1"])}
        return means | regression(table["y"], pick(table, "x1", "x2"))

    means = {"y": 0.5 * x1_mean, "x1": x1_mean}
    truth = {f"mean {col}": mean for col, mean in means.items() if col in gaps}
    return Design(draw, analyse, truth | {"x1": 0.5, "x2": -0.3})


def generalized(family: str, gaps: dict[str, str], n_rows: int = 500) -> Design:
    """A yes/no answer ("logistic") or a count ("poisson"), given a number x and a 0/1 column z."""
    base, slope, effect = (-0.5, 1.0, 0.7) if family == "logistic" else (0.5, 0.5, 0.3)
    inverse_link = expit if family == "logistic" else np.exp

    def draw(rng: Generator) -> pd.DataFrame:
        x, z = rng.standard_normal(n_rows), rng.integers(2, size=n_rows)
        means = inverse_link(base + slope * x + effect * z)
        y = rng.binomial(1, means) if family == "logistic" else rng.poisson(means)
        table = pd.DataFrame({"x": x, "z": z, "y": y})
        return table.assign(**{col: hidden_by(table[col], table[gaps[col]], rng) for col in gaps})

    def analyse(table: pd.DataFrame) -> Estimates:
        return {"mean": mean_of(table["y"])} | glm(table["y"], pick(table, "x", "z"), family)

    def mean_given(x: float) -> float:
        return np.mean(inverse_link(base + slope * x + effect * np.arange(2)))

    truth = {"mean": norm.expect(mean_given, lb=-10, ub=10)} if "y" in gaps else {}
    return Design(draw, analyse, truth | {"x": slope, "z": effect})


def category(shares: Sequence[float], effects: Sequence[float], n_rows: int = 500) -> Design:
    """A group in words that predicts y, and is hidden according to y."""
    groups = np.array(["north", "east", "south", "west", "centre"])[: len(shares)]

    def draw(rng: Generator) -> pd.DataFrame:
        group, x = rng.choice(len(groups), n_rows, p=shares), rng.standard_normal(n_rows)
        y = pd.Series(np.take(effects, group) + 0.5 * x + rng.standard_normal(n_rows))
        return pd.DataFrame({"group": hidden_by(pd.Series(groups[group]), y, rng), "x": x, "y": y})

    def analyse(table: pd.DataFrame) -> Estimates:
        predictors = {"x": table["x"]} | {name: table["group"] == name for name in groups[1:]}
        return {"share": mean_of(predictors["east"])} | regression(table["y"], predictors)

    return Design(draw, analyse, {"share": shares[1], "east": effects[1], "south": effects[2]})


def likert(cuts: Sequence[float], n_items: int = 4, n_rows: int = 400) -> Design:
    """Items of one trait, which rises with x. Each is hidden according to x."""
    items = [f"q{k + 1}" for k in range(n_items)]

    def draw(rng: Generator) -> pd.DataFrame:
        x = pd.Series(rng.standard_normal(n_rows))
        trait = 0.5 * x + 0.75**0.5 * rng.standard_normal(n_rows)
        table = pd.DataFrame({"x": x})
        for item in items:
            answers = 1 + np.searchsorted(cuts, 0.8 * trait + 0.6 * rng.standard_normal(n_rows))
            table[item] = hidden_by(pd.Series(answers), x, rng, odds=-1.2)
        return table

    def analyse(table: pd.DataFrame) -> Estimates:
        score = np.mean([table[item] for item in items], axis=0)
        shares = {"score": mean_of(score), "top": mean_of(table["q1"] == len(cuts) + 1)}
        return shares | regression(score, pick(table, "x"))

    # An item's latent value is standard normal, and correlates with x at 0.4.
    truth = {"score": 1 + norm.sf(cuts).sum(), "top": norm.sf(cuts[-1])}
    return Design(draw, analyse, truth | {"x": 0.4 * norm.pdf(cuts).sum()})


def study_of(
    predictors: Callable[[Generator, int], pd.DataFrame],
    slopes: dict[str, float],
    means: dict[str, float],
    n_rows: int = 600,
    *,
    is_yes_no: bool = False,
) -> Design:
    """An outcome y with those slopes. Every column but the first, age, is hidden according to it.

    ``means`` are the true means of some predictors.
    """

    def draw(rng: Generator) -> pd.DataFrame:
        table = predictors(rng, n_rows)
        signal = table[list(slopes)] @ pd.Series(slopes)
        y = rng.binomial(1, expit(signal)) if is_yes_no else signal + rng.standard_normal(n_rows)
        table, age = table.assign(y=y), table["age"]
        return table.assign(**{c: hidden_by(table[c], age, rng, -1.6) for c in table.columns[1:]})

    def analyse(table: pd.DataFrame) -> Estimates:
        fit = partial(glm, family="logistic") if is_yes_no else regression
        own = {f"mean {name}": mean_of(table[name]) for name in means}
        return own | fit(table["y"], pick(table, *slopes))

    return Design(draw, analyse, {f"mean {name}": mean for name, mean in means.items()} | slopes)


def health(rng: Generator, n_rows: int) -> pd.DataFrame:
    """Yes/no answers of 10% to 20%, and a count that is mostly zero."""
    age, bmi, *latent = correlated(n_rows, 6, 0.3, rng).to_numpy().T
    shares = {"smokes": 0.2, "diabetes": 0.1, "asthma": 0.15}
    answers = {name: 1 * (latent[k] > norm.isf(shares[name])) for k, name in enumerate(shares)}
    visits = rng.poisson(3, n_rows) * (latent[3] > norm.isf(0.4))
    return pd.DataFrame({"age": age, "bmi": bmi, **answers, "visits": visits})


def shop(rng: Generator, n_rows: int) -> pd.DataFrame:
    """Most order nothing. Only those who order pay, and only they can return anything."""
    age, income, wish = correlated(n_rows, 3, 0.3, rng).to_numpy().T
    orders = (1 + rng.poisson(2, n_rows)) * (wish > norm.isf(0.4))
    paid, returns = orders * rng.gamma(6, 1 / 6, n_rows), rng.binomial(orders, 0.3)
    columns = {"income": income, "orders": orders, "paid": paid, "returns": returns}
    return pd.DataFrame({"age": age} | columns)


def clusters(rng: Generator, n_rows: int) -> pd.DataFrame:
    """Four kinds of people, whom no column names."""
    centres = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    table = correlated(n_rows, 4, 0.3, rng).set_axis(["age", "a", "b", "c"], axis=1)
    table[["a", "b", "c"]] = centres[rng.integers(4, size=n_rows)] + 0.4 * table[["a", "b", "c"]]
    return table


def curves(rng: Generator, n_rows: int) -> pd.DataFrame:
    """Measurements that are a square, a wave and a product of others."""
    age, a, *noise = rng.standard_normal((5, n_rows))
    exact = {"square": a**2, "wave": np.sin(2 * a), "product": a * age}
    measured = {name: exact[name] + 0.4 * noise[k] for k, name in enumerate(exact)}
    return pd.DataFrame({"age": age, "a": a} | measured)


def work(rng: Generator, n_rows: int) -> pd.DataFrame:
    """Hours and pay that are zero without a job, and two rare answers."""
    age, school, *latent = correlated(n_rows, 5, 0.25, rng).to_numpy().T
    hours = rng.gamma(9, 1 / 9, n_rows) * (latent[0] > norm.isf(0.45))
    pay = hours * np.exp(0.3 * school + 0.3 * rng.standard_normal(n_rows))
    answers = {"union": 1 * (latent[1] > norm.isf(0.15)), "abroad": 1 * (latent[2] > norm.isf(0.1))}
    return pd.DataFrame({"age": age, "school": school, "hours": hours, "pay": pay} | answers)


def laboratory(rng: Generator, n_rows: int) -> pd.DataFrame:
    """Skewed concentrations, and the ratio of two of them."""
    age, *latent = correlated(n_rows, 4, 0.4, rng).to_numpy().T
    a, b, c = np.exp(0.5 * np.array(latent))
    return pd.DataFrame({"age": age, "a": a, "b": b, "c": c, "ratio": a / (a + b)})


WEAK_SLOPES = (0.5, -0.3, 0.3, 0.2, -0.2, 0.2, 0, 0)
DESIGNS = {
    "dropout": dropout(),
    "three": linear((0.5, -0.3), 0.3),
    "weak": linear(WEAK_SLOPES, 0.1, by_x1=False),
    "large": linear(WEAK_SLOPES, 0.1, n_rows=20_000),
    "nominal": nominal(),
    "income": income(),
    "products": products(),
    "predictor": two_slopes({"x1": "y"}),
    "several": two_slopes({"x1": "x3", "x2": "x3", "y": "x3"}),
    "skewed": two_slopes({"y": "x1"}, noise=lambda rng, n: rng.exponential(size=n) - 1),
    "heavy": two_slopes({"y": "x1"}, noise=lambda rng, n: rng.standard_t(4, n)),
    "small": two_slopes({"y": "x1"}, n_rows=50),
    "many": two_slopes({"x1": "x3", "y": "x4"}, n_rows=300, n_predictors=30),
    "yes-no": generalized("logistic", {"y": "x"}),
    "yes-no-predictor": generalized("logistic", {"x": "y"}),
    "counts": generalized("poisson", {"y": "x"}),
    "category": category((0.4, 0.3, 0.3), (0, 1, -0.5)),
    "likert": likert((-1.3, -0.5, 0.2, 1.0)),
    "skewed-predictor": two_slopes(
        {"x1": "y"}, x1=lambda x: np.exp(0.6 * x), x1_mean=np.exp(0.6**2 / 2)
    ),
    "binary-predictor": two_slopes({"x1": "y"}, x1=lambda x: 1.0 * (x > 0), x1_mean=0.5),
    "counts-predictor": generalized("poisson", {"x": "y"}),
    "yes-no-small": generalized("logistic", {"y": "x", "z": "x"}, n_rows=150),
    "five-categories": category((0.3, 0.1, 0.25, 0.2, 0.15), (0, 1, -0.5, 0.5, 0)),
    "ceiling": likert((-2.0, -1.4, -0.8, 0.0), n_items=3, n_rows=200),
    "health": study_of(
        health, {"age": 0.3, "bmi": 0.3, "smokes": 0.6, "visits": 0.15}, {"diabetes": 0.1}
    ),
    "shop": study_of(shop, {"age": 0.3, "income": 0.3, "paid": 0.25}, {"paid": 1.2}),
    "clusters": study_of(clusters, {"age": 0.3, "a": 0.5, "b": -0.3}, {"a": 0.0}),
    "curves": study_of(curves, {"age": 0.3, "a": 0.5, "square": 0.3}, {"square": 1.0}),
    # These played no part in the choice of the method's settings.
    "work": study_of(work, {"school": 0.3, "pay": 0.5, "union": 0.4}, {"hours": 0.45}, 800),
    "laboratory": study_of(
        laboratory, {"age": 0.4, "a": -0.6, "c": 0.4}, {"a": np.exp(0.125)}, 500, is_yes_no=True
    ),
    "count-of-events": two_slopes(
        {"x1": "y"}, n_rows=300, x1=lambda x: poisson.ppf(norm.cdf(x), 1.5), x1_mean=1.5
    ),
}
