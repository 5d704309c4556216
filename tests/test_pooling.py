"""Rubin's rules, against what mice 3.15 and mitml give for the same tables."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import discretemc as dmc


def imputed_tables(n_tables=6, n_rows=40):
    """Tables that differ in their first 12 outcomes, made with no random numbers."""
    k = np.arange(n_rows)
    table = pd.DataFrame({"x": np.sin(k), "z": np.cos(2.0 * k), "w": np.sin(0.1 * k**2)})
    y = table["x"] + 0.4 * table["z"] + np.cos(0.7 * k**2)
    return [table.assign(y=y + (k < 12) * np.sin((m + 2) * k + m)) for m in range(n_tables)]


@pytest.fixture(scope="module")
def fits():
    return [smf.ols("y ~ x + z + w", table).fit() for table in imputed_tables()]


def test_pool_agrees_with_mice(fits):
    pooled = dmc.pool(fits)
    assert pooled.index.tolist() == ["Intercept", "x", "z", "w"]
    from_mice = {
        "estimate": [0.1422958030126, 0.9534312558100, 0.6910695168369, 0.1987065211904],
        "std_error": np.sqrt([0.0202678158661, 0.0368255685532, 0.0368008728208, 0.0473031098232]),
        "df": [24.86991345746, 28.83680011980, 29.00926730376, 18.82226130506],
        "low": [-0.1509883520778, 0.5608554034241, 0.2987272367448, -0.2568022189057],
        "high": [0.4355799581030, 1.3460071081959, 1.0834117969290, 0.6542152612865],
        "p_value": [0.3271724060243, 0.0000280885150367, 0.0011630258075132, 0.3724700775447],
        "fmi": [0.2223190843725, 0.1583169409298, 0.1554833826195, 0.3280627330298],
    }
    pd.testing.assert_frame_equal(pooled, pd.DataFrame(from_mice, pooled.index), rtol=1e-9)


def test_the_joint_test_agrees_with_mice_and_mitml(fits):
    expected = [5.987203676919, 2, 25.25529815173, 0.007443421853988, 0.2147166943364]
    np.testing.assert_allclose(dmc.joint_test(fits, ["z", "w"]), expected, rtol=1e-9)
    large = dmc.joint_test(fits, ["z", "w"], df_complete=np.inf)
    np.testing.assert_allclose(large[["df2", "p_value"]], [138.0013694434, 0.003209758105445])


def test_estimates_and_variances_come_in_any_form_and_are_matched_by_name(fits):
    expected = dmc.pool(fits)
    estimates, variances = [fit.params for fit in fits], [fit.bse**2 for fit in fits]
    for given in (
        (estimates, [variance[::-1] for variance in variances]),
        (pd.DataFrame(estimates), pd.DataFrame(variances)),
        ([estimates[0], *(own[::-1] for own in estimates[1:])], [dict(v) for v in variances]),
        (np.array(estimates), np.array([fit.cov_params() for fit in fits])),
    ):
        np.testing.assert_allclose(dmc.pool(*given, df_complete=36), expected)


def test_multinomial_fits_pair_each_estimate_with_its_own_variance():
    table = imputed_tables(n_rows=200)[0]
    table["kind"] = np.digitize(table["y"], [-0.5, 0.5])
    fit = smf.mnlogit("kind ~ x", table).fit(disp=False)
    pooled = dmc.pool([fit, fit])
    np.testing.assert_allclose(pooled["estimate"], fit.params.unstack())
    np.testing.assert_allclose(pooled["std_error"], fit.bse.unstack())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (([1.0], [1.0]), "at least 2"),
        (([1.0, 2.0],), "and then their variances"),
        (([1.0, 2.0], [1.0]), "2 estimates but 1 variances"),
        (([1.0, 2.0], [1.0, -1.0]), "in analysis 1 is negative"),
        (([{"a": 1}, {"b": 1}], [1, 1]), "differ in the terms 'a'"),
        (([[1, 2], [1, 2]], [1, 1]), "has 2 estimates"),
    ],
)
def test_bad_input_names_its_cause(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dmc.pool(*given)
