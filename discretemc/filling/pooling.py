"""Combine the analyses of several imputed tables by Rubin's rules."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from discretemc._utils.arrays import Floats
from discretemc._utils.params import check_number
from discretemc.tables.errors import listed

_LEAST_SHARE = 1e-4  # of the variance that the gaps cause, so that degrees of freedom are finite


@dataclass(frozen=True)
class _Analyses:
    """One line of ``estimates``, and one of ``variances`` or ``covariances``, for each table."""

    terms: pd.Index
    estimates: Floats
    variances: Floats
    covariances: Floats | None
    df_complete: float


def _terms_of(estimates: Any) -> pd.Series:
    if isinstance(estimates, pd.DataFrame):  # a multinomial model has a column for each outcome
        return estimates.unstack()
    if isinstance(estimates, pd.Series | dict):
        return pd.Series(estimates)
    return pd.Series(np.ravel(estimates, "F"))


def _in_order(variance: Any, terms: pd.Index) -> Floats:
    """Variances or a covariance matrix, matched to the terms by name if they have those names."""
    variance = pd.Series(variance) if isinstance(variance, dict) else variance
    if isinstance(variance, pd.Series) and set(variance.index) == set(terms):
        variance = variance.loc[terms]
    elif isinstance(variance, pd.DataFrame) and set(variance.index) == set(terms):
        variance = variance.loc[terms, terms]
    return np.atleast_1d(np.asarray(variance, float))


def _one_for_each_table(given: Any) -> list[Any]:
    if isinstance(given, pd.DataFrame):
        return [line for _, line in given.iterrows()]
    return list(given)


def _read(results: Any, variances: Any, df_complete: float | None) -> _Analyses:
    results = _one_for_each_table(results)
    if len(results) < 2:
        raise ValueError(f"pooling needs the analyses of at least 2 tables, not {len(results)}")
    if variances is None:
        if not all(hasattr(result, "cov_params") for result in results):
            raise TypeError(
                "give fitted statsmodels results, or estimates and then their variances"
            )
        if df_complete is None:
            df_complete = min(getattr(result, "df_resid", np.inf) for result in results)
        variances = [result.cov_params() for result in results]
        results = [result.params for result in results]
    estimates, variances = list(map(_terms_of, results)), _one_for_each_table(variances)
    if len(variances) != len(estimates):
        raise ValueError(f"there are {len(estimates)} estimates but {len(variances)} variances")
    terms = estimates[0].index
    for table, own in enumerate(estimates):
        if len(differing := own.index.symmetric_difference(terms)):
            raise ValueError(f"analyses 0 and {table} differ in the terms {listed(differing)}")
    numbers = np.array([own[terms] for own in estimates], float)
    spread = np.array([_in_order(variance, terms) for variance in variances])
    if spread.shape[1:] not in {(len(terms),), (len(terms), len(terms))}:
        raise ValueError(
            f"each analysis has {len(terms)} estimates, but variances of shape {spread.shape[1:]}"
        )
    covariances = spread if spread.ndim == 3 else None
    diagonals = spread if covariances is None else np.diagonal(spread, axis1=1, axis2=2)
    if (diagonals < 0).any():
        table, term = np.argwhere(diagonals < 0)[0].tolist()
        raise ValueError(f"the variance of {terms[term]!r} in analysis {table} is negative")
    if df_complete is None or df_complete == np.inf:
        return _Analyses(terms, numbers, diagonals, covariances, np.inf)
    df_complete = check_number("df_complete", df_complete, strict=True)
    return _Analyses(terms, numbers, diagonals, covariances, df_complete)


def _barnard_rubin_df(n_tables: int, share_from_gaps: Floats, df_complete: float) -> Floats:
    share = np.maximum(share_from_gaps, _LEAST_SHARE)
    large_sample = (n_tables - 1) / share**2
    if df_complete == np.inf:
        return large_sample
    observed = (df_complete + 1) / (df_complete + 3) * df_complete * (1 - share)
    return large_sample * observed / (large_sample + observed)


def pool(
    results: Iterable[Any],
    variances: Iterable[Any] | None = None,
    *,
    df_complete: float | None = None,
    coverage: float = 0.95,
) -> pd.DataFrame:
    """One estimate and interval for each term, from the same analysis of several imputed tables.

    Parameters
    ----------
    results : list
        For each table, a fitted statsmodels result, or its estimates: a number, array or Series.
    variances : list, optional
        With estimates: for each table, their squared standard errors or covariance matrix.
    df_complete : float, optional
        The degrees of freedom that the analysis would have with no gaps. By default the results'
        ``df_resid``, or else infinite.
    coverage : float
        Of the interval from ``low`` to ``high``.

    Returns
    -------
    DataFrame
        By term: ``estimate``, ``std_error``, ``df``, ``low``, ``high``, ``p_value``, and ``fmi``,
        the fraction of the information about the term that the gaps have cost.

    References
    ----------
    Rubin (1987), Multiple Imputation for Nonresponse in Surveys. Barnard and Rubin (1999),
    Small-sample degrees of freedom with multiple imputation.

    Examples
    --------
    >>> pool([1.9, 2.0, 2.1], [0.04, 0.04, 0.04])[["estimate", "std_error", "df"]].round(3)
       estimate  std_error    df
    0       2.0      0.231  32.0
    """
    coverage = check_number("coverage", coverage, 0, 1, strict=True)
    analyses = _read(results, variances, df_complete)
    n_tables, estimate = len(analyses.estimates), analyses.estimates.mean(axis=0)
    between = (1 + 1 / n_tables) * analyses.estimates.var(axis=0, ddof=1)
    total = analyses.variances.mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):  # a term may be known exactly
        share_from_gaps = np.where(total == 0, 0, between / total)
        statistic = estimate / np.sqrt(total)
    df = _barnard_rubin_df(n_tables, share_from_gaps, analyses.df_complete)
    reach = special.stdtrit(df, (1 + coverage) / 2) * np.sqrt(total)
    columns = {
        "estimate": estimate,
        "std_error": np.sqrt(total),
        "df": df,
        "low": estimate - reach,
        "high": estimate + reach,
        "p_value": 2 * special.stdtr(df, -np.abs(statistic)),
        "fmi": share_from_gaps + (1 - share_from_gaps) * 2 / (df + 3),
    }
    return pd.DataFrame(columns, analyses.terms)


def _denominator_df(n_terms: int, n_tables: int, increase: float, df_complete: float) -> float:
    """Reiter's degrees of freedom; where they are undefined, Li's, at most the complete ones."""
    t, increase = n_terms * (n_tables - 1), max(increase, 1e-12)
    if t <= 4:
        return min(t * (1 + 1 / n_terms) * (1 + 1 / increase) ** 2 / 2, df_complete)
    a = increase * t / (t - 2)
    if df_complete == np.inf:
        return 4 + (t - 4) * (1 + 1 / a) ** 2
    adjusted = (df_complete + 1) / (df_complete + 3) * df_complete
    c1, c2 = adjusted - 2 * (1 + a), adjusted - 4 * (1 + a)
    if c2 <= 0:
        return min(4.0, df_complete)  # the formula's limit as c2 falls to zero
    correction = (
        c1 / ((1 + a) ** 2 * c2)
        + 8 * c1 / ((1 + a) * c2**2)
        + 4 / ((1 + a) * c2)
        + 4 / (c1 * c2)
        + 16 * c1 / c2**3
        + 8 / c2**2
    )
    return 4 + 1 / (1 / c2 + a**2 * correction / (t - 4))


def joint_test(
    results: Iterable[Any],
    terms: Iterable[Any],
    variances: Iterable[Any] | None = None,
    *,
    df_complete: float | None = None,
) -> pd.Series:
    """Test that several terms are all zero, such as the effects of one nominal column.

    This is the pooled Wald test that mice calls ``D1``.

    Parameters
    ----------
    results, df_complete
        As for ``pool``.
    terms : list
        Their names, or their positions if the estimates have no names.
    variances : list, optional
        With estimates: for each table, their covariance matrix.

    Returns
    -------
    Series
        ``statistic``, which is F with ``df1`` and ``df2`` degrees of freedom; ``p_value``; and
        ``riv``, the relative increase in variance that the gaps cause.

    References
    ----------
    Li, Raghunathan and Rubin (1991), Large-sample significance levels from multiply imputed data.
    Reiter (2007), Small-sample degrees of freedom for multi-component significance tests.

    Examples
    --------
    >>> estimates = [[1.0, 0.5], [1.1, 0.4], [0.9, 0.6]]
    >>> test = joint_test(estimates, [0, 1], [[[0.04, 0], [0, 0.04]]] * 3)
    >>> round(float(test["statistic"]), 2)
    11.72
    """
    analyses = _read(results, variances, df_complete)
    terms = [terms] if isinstance(terms, str) else list(dict.fromkeys(terms))
    unknown = [term for term in terms if term not in analyses.terms]
    if unknown or not terms:
        raise ValueError(f"choose terms among {listed(analyses.terms)}, not {unknown}")
    if analyses.covariances is None:
        raise ValueError("a joint test needs each table's covariance matrix, not only variances")
    chosen = analyses.terms.get_indexer(terms)
    estimates = analyses.estimates[:, chosen]
    n_tables, n_terms = estimates.shape
    within = analyses.covariances.mean(axis=0)[np.ix_(chosen, chosen)]
    between = np.atleast_2d(np.cov(estimates, rowvar=False))
    increase = (1 + 1 / n_tables) * np.trace(np.linalg.solve(within, between)) / n_terms
    mean = estimates.mean(axis=0)
    statistic = mean @ np.linalg.solve(within, mean) / (n_terms * (1 + increase))
    df2 = _denominator_df(n_terms, n_tables, increase, analyses.df_complete)
    p_value = special.fdtrc(n_terms, df2, statistic)
    return pd.Series(
        {"statistic": statistic, "df1": n_terms, "df2": df2, "p_value": p_value, "riv": increase}
    )
