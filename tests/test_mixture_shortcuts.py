"""What saves the mixture time leaves its answers alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import discretemc as dmc
from discretemc.completers.latent.shapes import Shape
from discretemc.completers.mixture.members import Normals
from discretemc.completers.mixture.posterior import _moved
from discretemc.completers.mixture.views import links_for


def skewed_links():
    values = np.random.default_rng(0).lognormal(size=3000)
    return links_for([values] * 3, [Shape.LEARNED, Shape.STRAIGHT, Shape.LEARNED])


def test_remembered_fills_are_those_worked_out_afresh():
    rng = np.random.default_rng(0)
    values = np.abs(rng.normal(size=(300, 2)) @ rng.normal(size=(2, 5)))
    table = pd.DataFrame(values).mask(rng.random(values.shape) < 0.3)
    table = table.dropna(how="all").reset_index(drop=True)
    model = dmc.BayesianMixture(random_state=0, n_jobs=1).fit(table)
    rows, cols = np.nonzero(table.isna().to_numpy())
    copied = pickle.loads(pickle.dumps(model))
    assert model.posterior_._remembered.find(model._rows_of(rows)[0])[1].all()
    assert not copied.posterior_._remembered.find(table.to_numpy())[1].any()
    np.testing.assert_array_equal(model.predict(rows, cols), copied.predict(rows, cols))


@pytest.mark.parametrize("mean", [-1.5, 0.0, 2.0])
def test_the_mean_behind_a_held_link_is_that_of_quadrature(mean):
    links, n = skewed_links(), 100_000
    cols = np.full(n, 2, np.int32)
    latent = mean + ndtri((np.arange(n) + 0.5) / n)
    held = links._without_thin_top.decode(latent.clip(links.cuts.min(), links.cuts[-1]), cols)
    held = held.clip(links.ends[2, 0])
    found = links.expect(np.array([mean]), np.ones(1), cols[:1], 1)
    assert found[0] == pytest.approx(held.mean(), rel=1e-3)


def test_moved_normals_have_the_wanted_means():
    rng, n = np.random.default_rng(1), 600
    cols = np.arange(n, dtype=np.int32) % 3
    ones = np.ones((n, 1), np.float32)
    part = Normals(skewed_links(), cols, ones, rng.uniform(-1, 1, (n, 1)).astype("f4"), ones / 2)
    shifts = rng.uniform(-1.5, 1.5, (n, 1)).astype("f4")
    wanted = part._replace(means=part.means + shifts).expect(1)
    (moved,) = _moved([part], wanted, 1)
    np.testing.assert_allclose(moved.means - part.means, shifts, atol=0.005)
