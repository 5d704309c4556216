import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from toys import RefilledSVD

import discretemc as dmc
from discretemc import _kernels
from discretemc.core.protocol import continuous_estimates
from discretemc.datasets import make_ratings, make_survey
from discretemc.ranking import request
from discretemc.registry import resolve

TABLE = pd.DataFrame(make_ratings(50, 150, random_state=0).train.to_array())
TABLE.iloc[0], TABLE.iloc[1, 3:], TABLE.iloc[:, 5:7] = np.nan, 3, np.nan
TABLE.iloc[2] = TABLE.iloc[2].mask(np.arange(150) > 6, 4)
SEEN = dmc.Observations.from_table(TABLE.rename(index="u{}".format, columns="f{}".format))


def assert_best(model, found, seen, rows, n, cols=None):
    """Compare with asking for every unseen cell and sorting."""
    assert found.columns.tolist() == ["row", "col", "score"]
    cols = seen.col_labels if cols is None else cols
    cells = pd.MultiIndex.from_product([rows, cols])
    cells = cells[~cells.isin(list(zip(seen.rows, seen.cols, strict=True)))]
    ids = cells.get_level_values(0), cells.get_level_values(1)
    scores = pd.Series(continuous_estimates(model, *ids), cells)
    best = pd.concat([scores.loc[[row]].nlargest(n) for row in rows if row in ids[0]])
    assert found["row"].tolist() == best.index.get_level_values(0).tolist()
    np.testing.assert_allclose(found["score"], best, rtol=1e-6)
    picked = pd.MultiIndex.from_frame(found[["row", "col"]])
    assert picked.is_unique
    np.testing.assert_allclose(found["score"], scores[picked], rtol=1e-6)


@pytest.mark.parametrize("name", ["ordinal", "odmc", "rlmc", "softimpute", "doublemean", "round"])
def test_every_route_gives_the_brute_force_answer(name, monkeypatch):
    monkeypatch.setattr(request, "_CELLS_AT_ONCE", 400)
    model = resolve(name, random_state=0, n_jobs=1).fit(SEEN)
    rows = ["stranger", *SEEN.row_labels[::-1]]
    for n in (1, 10, 10**9):
        assert_best(model, model.recommend(rows, n, by="value"), SEEN, rows, min(n, 150))
    some = SEEN.col_labels[4:40]
    assert_best(model, model.recommend(rows, 3, cols=some, by="value"), SEEN, rows, 3, some)
    fewer = SEEN.take(slice(None, None, 2))
    assert_best(model, model.recommend(rows, 3, seen=fewer, by="value"), fewer, rows, 3)
    assert model.recommend([]).empty
    assert model.recommend("u3", cols=[]).empty


@pytest.mark.parametrize("change", [lambda x: x * 1e200, lambda x: x * 1e-200, lambda x: x + 1e9])
def test_the_unit_does_not_matter(change):
    def cols(values):
        seen = dmc.Observations(SEEN.rows, SEEN.cols, values, levels="continuous")
        return dmc.create("twofactor").fit(seen).recommend("u9", by="value")["col"].tolist()

    assert cols(change(SEEN.values)) == cols(SEEN.values)


def test_columns_on_several_scales():
    seen = dmc.Observations.from_table(make_survey(40, missing=0.5, random_state=0)[0])
    model = dmc.create("softimpute", random_state=0).fit(seen)
    assert_best(model, model.recommend(n=2, by="value"), seen, seen.row_labels, 2)


def test_a_bare_plugin_is_told_what_it_has_seen():
    seen = make_ratings(20, 30, random_state=0).train
    model = RefilledSVD().fit(seen)
    assert_best(model, dmc.recommend(model, [4, 2], 5, seen=seen, by="value"), seen, [4, 2], 5)
    with pytest.raises(ValueError, match="seen=observations"):
        dmc.recommend(model, [4])


def test_a_new_entry_is_no_longer_recommended():
    model = dmc.ODMC(random_state=0).fit(SEEN)
    first = model.recommend("u9")["col"][0]
    model.partial_fit(dmc.Observations(["u9"], [first], [5]))
    assert first not in model.recommend("u9", 150)["col"].tolist()


def test_bad_requests():
    model = dmc.create("doublemean")
    with pytest.raises(NotFittedError):
        model.recommend("u1")
    with pytest.raises(ValueError, match="n must be"):
        model.fit(SEEN).recommend("u1", 0)
    with pytest.raises(ValueError, match="no column 'x'"):
        model.recommend("u1", cols=["x"])


@pytest.mark.parametrize("build", _kernels.runnable_builds())
@given(st.integers(1, 9), st.integers(1, 900), st.integers(1, 5), st.integers(1, 400))
def test_the_kernel_agrees_with_a_stable_sort(build, n_rows, n_cols, rank, n):
    rng = np.random.default_rng(n)
    # Sixteenths multiply exactly, and tie often.
    left, right = (rng.integers(1, 7, (k, rank)).astype("f4") / 16 for k in (n_rows, n_cols))
    right -= 7 / 32
    is_seen = rng.random((n_rows, n_cols)) < rng.random((n_rows, 1)) * 1.2
    offsets, excluded = np.append(0, is_seen.sum(axis=1).cumsum()), np.nonzero(is_seen)[1]
    lines = np.arange(n_rows, dtype="i4")
    kernel, cols = _kernels.load("ranking", build), rng.permutation(n_cols).astype("i4")
    left_out = lines, offsets, excluded.astype("i4"), n_cols
    top, _ = kernel.top(left, *kernel.pack(right[cols]), cols, *left_out, n)
    order = np.argsort(np.where(is_seen, np.inf, -left @ right.T), axis=1, kind="stable")
    for found, best, n_unseen in zip(top, order, (~is_seen).sum(axis=1), strict=True):
        assert found[found >= 0].tolist() == best[: min(n, n_unseen)].tolist()


def test_threads_change_nothing():
    model = dmc.create("svd", rank=8, max_iter=1, random_state=0)
    model.fit(make_ratings(2001, 900, density=0.02, random_state=0).train)
    alone = model.set_params(n_jobs=1).recommend()
    pd.testing.assert_frame_equal(model.set_params(n_jobs=3).recommend(), alone, check_exact=True)
