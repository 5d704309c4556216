"""Each adapter conforms, and answers as its peer itself does. Absent peers are skipped."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import discretemc as dmc

PEERS = {entry.name: entry for entry in dmc.describe() if entry.package == "discretemc-peers"}
QUICK = {"myfm": {"n_sweeps": 20}, "iterative": {"max_iter": 1}, "smurff": {"n_sweeps": 15}}
QUICK |= {"missforest": {"n_trees": 8, "n_rounds": 1}, "miceforest": {"n_rounds": 1}}
QUICK |= {"implicit-als": {"rank": 2}}


def create(name, **params):
    if problem := PEERS[name].problem:
        pytest.skip(problem)
    return dmc.create(name, **QUICK.get(name, {}) | params)


def is_run(name, check):
    if name == "r-softimpute":  # every fit starts R, so only the checks of the adapter's own code
        return check in ("unknown_ids", "seeding")
    return (name, check) != ("libmf", "seeding")  # LIBMF takes no seed


def keep_peer(monkeypatch, module, name):
    """A list that will hold the peer's own model, once the adapter has made it."""
    made = []
    owner = pytest.importorskip(module)
    cls = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: made.append(cls(*a, **k)) or made[-1])
    return made


@pytest.fixture(scope="module")
def data():
    return dmc.datasets.make_ratings(150, 40, density=0.6, noise=0.3, random_state=0)


def test_the_package_is_installed():
    assert len(PEERS) == 10
    assert PEERS["iterative"].problem is None


@pytest.mark.parametrize("name", PEERS)
def test_conforms(name):
    model = create(name)
    for check in dmc.testing.checks_for(model):
        if is_run(name, check.__name__.removeprefix("check_")):
            check(model)


@pytest.mark.parametrize("name", PEERS)
def test_learns_planted_ratings_quietly_and_is_timed(name, data, capfd):
    model = create(name).fit(data.train)
    error = model.predict(data.test.rows, data.test.cols) - data.test.values
    if not dmc.offers(model, "ranking"):  # the kit checks what a ranker learns
        assert np.sqrt(np.mean(error**2)) < 0.9 * data.test.values.std()
    assert model.peer_seconds_ > 0
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["missforest", "miceforest"])
def test_forests_fill_and_use_categories(name):
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=300)
    truth = pd.DataFrame({"group": np.array(list("abc"))[group], "y": np.array([0, 9, 4.0])[group]})
    truth["y"] += rng.normal(0, 0.1, 300)
    table = truth.copy()
    table.loc[:19, "group"], table.loc[20:39, "y"] = None, np.nan
    filled = dmc.complete(table, create(name, random_state=0))
    assert (filled["group"] == truth["group"])[:20].mean() > 0.7  # by chance, a third
    assert (filled["y"] - truth["y"])[20:40].abs().mean() < 1


def test_libmf_answers_as_itself(data, monkeypatch):
    model, made = create("libmf"), keep_peer(monkeypatch, "libmf.mf", "MF")
    rows, cols = data.test.row_codes, data.test.col_codes
    found = model.fit(data.train).estimate_codes(rows, cols)
    own = made[0].predict(np.asfortranarray(np.column_stack([rows, cols])))
    np.testing.assert_allclose(found, own, atol=1e-4)


def test_cmfrec_answers_as_itself(data, monkeypatch):
    model, made = create("cmfrec"), keep_peer(monkeypatch, "discretemc_peers.cmfrec", "CMF")
    rows, cols = data.test.row_codes.copy(), data.test.col_codes.copy()
    found = model.fit(data.train).estimate_codes(rows, cols)
    np.testing.assert_allclose(found, made[0].predict(rows, cols), atol=1e-4)


def test_surprise_answers_as_itself(data, monkeypatch):
    model, made = create("surprise"), keep_peer(monkeypatch, "discretemc_peers.surprise", "SVD")
    rows, cols = data.test.row_codes, data.test.col_codes
    found = model.fit(data.train).estimate_codes(rows, cols)
    own = [made[0].predict(i, j, clip=False).est for i, j in zip(rows, cols, strict=True)]
    np.testing.assert_allclose(found, own)


def test_myfm_answers_as_itself(data, monkeypatch):
    model = create("myfm")
    made = keep_peer(monkeypatch, "discretemc_peers.myfm", "MyFMOrderedProbit")
    found = model.fit(data.train).predict_proba(data.test.rows, data.test.cols)
    seen = np.isfinite(data.train.to_array())
    sides = []
    for pattern, codes in ((seen, data.test.row_codes), (seen.T, data.test.col_codes)):
        implicit = pattern / np.sqrt(pattern.sum(axis=1, keepdims=True))
        sides += [np.eye(len(pattern))[codes], implicit[codes]]
    own = made[0].predict_proba(sparse.csr_matrix(np.hstack(sides)))
    np.testing.assert_allclose(found, own, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("iterative", np.ones((2, 501)), "at most 500 columns"),
        ("myfm", np.ones((3, 3)), "two or more levels"),
        ("myfm", np.random.default_rng(0).normal(size=(40, 5)), "myfm needs"),
    ],
)
def test_what_a_peer_cannot_take_is_refused(name, table, message):
    with pytest.raises(ValueError, match=message):
        create(name).fit(table)
