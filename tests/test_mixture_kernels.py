"""The mixture's kernels, on each build, against plain NumPy."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

from discretemc import _kernels
from discretemc.completers.mixture import mixtures, sampler
from discretemc.completers.mixture.sampler import Prior, Sampler


@pytest.fixture(autouse=True, params=_kernels.runnable_builds())
def build(request, monkeypatch):
    monkeypatch.setattr(mixtures, "mixture", _kernels.load("mixture", request.param))
    monkeypatch.setattr(sampler, "mixture_gibbs", _kernels.load("mixture_gibbs", request.param))


def make_table(n=200, d=5, hidden=0.3):
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=n)
    latent = rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) / 2 + groups[:, None] - 1
    latent[rng.random((n, d)) < hidden] = np.nan
    categories = np.column_stack([groups, rng.integers(2, size=n)]).astype(np.int32)
    categories[rng.random((n, 2)) < hidden] = -1
    return latent.astype(np.float32), categories


def plain_conditional(fitted, chain, values, slots, col):
    """Each component's probability, and its mean and variance of the cell, by covariances."""
    seen = np.flatnonzero(~np.isnan(values) & (np.arange(len(values)) != col))
    scores, means, variances = np.empty((3, fitted.n_components))
    for k in range(fitted.n_components):
        mean, cov = (
            means_of(fitted)[chain, k],
            np.linalg.inv(precisions_of(fitted)[chain, k].astype(float)),
        )
        scores[k] = fitted.blocks[chain, k // 8, 0, k % 8] + np.linalg.slogdet(cov)[1] / 2
        scores[k] += np.log(fitted.shares[chain, k, slots[slots >= 0]]).sum()
        if len(seen):
            scores[k] += multivariate_normal.logpdf(values[seen], mean[seen], cov[seen][:, seen])
        slopes = np.linalg.solve(cov[seen][:, seen], cov[seen, col])
        means[k] = mean[col] + slopes @ (values[seen] - mean[seen])
        variances[k] = cov[col, col] - slopes @ cov[seen, col]
    return softmax(scores), means, variances


def items_of(mixtures):
    """The parameters as [chain, component, item]."""
    return np.concatenate(mixtures.blocks.transpose(1, 0, 3, 2), axis=1)[:, : mixtures.n_components]


def means_of(mixtures):
    return items_of(mixtures)[:, :, 1 : 1 + mixtures.n_latent]


def precisions_of(mixtures):
    d = mixtures.n_latent
    return items_of(mixtures)[:, :, 1 + d : 1 + d + d * d].reshape(len(mixtures.blocks), -1, d, d)


def started(latent, *arguments, **options):
    return Sampler(latent, *arguments, np.nan_to_num(latent), **options)


@pytest.mark.parametrize(("n_components", "n_parts"), [(1, 1), (11, 1), (11, 3)])
def test_cells_given_the_rest_of_their_rows(n_components, n_parts):
    latent, categories = make_table()
    latent[0], latent[1] = np.nan, 0.5
    chains = started(latent, categories, [3, 2], n_components, [1, 2], Prior(5))
    chains.run(3)
    fitted, (rows, cols) = chains.mixtures, np.indices((8, 5)).reshape(2, -1)
    weights, means, variances = fitted.conditionals(latent, categories, rows, cols, 1, n_parts)
    memberships, slots = fitted.memberships(latent, categories, 1), fitted.slots(categories)
    for cell, (row, col) in enumerate(zip(rows, cols, strict=True)):
        w, m, v = plain_conditional(fitted, 1, latent[row], slots[row], col)
        assert weights[cell, 1] @ means[cell, 1] == pytest.approx(w @ m, abs=1e-3)
        second = weights[cell, 1] @ (means[cell, 1] ** 2 + variances[cell, 1])
        assert second == pytest.approx(w @ (m**2 + v), abs=2e-3)
        if n_parts > 1:
            assert weights[cell, 1, 0] == pytest.approx(w.max(), abs=1e-3)
        if np.isnan(latent[row, col]):
            assert memberships[row, 1] == pytest.approx(w, abs=1e-3)


def test_parameters_are_the_shrunk_moments_of_each_component():
    latent, categories = make_table()
    chains = started(latent, categories, [3, 2], 3, [1], Prior(7, jitter=0.01))
    chains.run(2)
    groups = [chains.filled[0, chains.labels[0] == k].astype(float) for k in range(3)]
    scatters = [np.cov(rows.T) * (len(rows) - 1) for rows in groups]
    pooled = sum(scatters) / (len(latent) - 3)
    for k, rows in enumerate(groups):
        expected = (scatters[k] + 7 * pooled) / (len(rows) + 7) + 0.01 * np.eye(5)
        assert np.linalg.inv(precisions_of(chains.mixtures)[0, k]) == pytest.approx(
            expected, abs=1e-3
        )
        assert means_of(chains.mixtures)[0, k] == pytest.approx(rows.mean(axis=0), abs=5e-3)
        own = categories[chains.labels[0] == k, 0]
        counts = np.bincount(own[own >= 0], minlength=3) + 2 / 3
        assert chains.mixtures.shares[0, k, :3] == pytest.approx(counts / counts.sum(), abs=0.02)


def test_drawn_parameters_have_the_normal_wishart_moments():
    latent, categories = make_table(30, 3, hidden=0)
    chains = started(latent, categories, [3, 2], 1, range(4000), Prior(0, jitter=0))
    chains.run(1, draws_parameters=True)
    covariance, precisions = np.cov(latent.T, bias=True), precisions_of(chains.mixtures)[:, 0]
    mean = np.linalg.inv(covariance)
    spread = np.sqrt((mean**2 + np.outer(mean.diagonal(), mean.diagonal())) / 30)
    assert (precisions.mean(axis=0) - mean) / spread == pytest.approx(0, abs=0.06)
    assert precisions.std(axis=0) == pytest.approx(spread, rel=0.06)
    expected = covariance / (30 - 3 - 1)
    assert np.cov(means_of(chains.mixtures)[:, 0].T) == pytest.approx(
        expected, abs=0.1 * expected.max()
    )


def test_gaps_are_drawn_given_the_rest():
    latent, categories = make_table(60, 3, hidden=0)
    latent[0, :2] = np.nan
    chains = started(latent, categories, [3, 2], 1, range(20000), Prior(0))
    chains.run(0)
    mean, cov = means_of(chains.mixtures)[0, 0], np.linalg.inv(precisions_of(chains.mixtures)[0, 0])
    chains.run(1)
    slopes, drawn = cov[:2, 2] / cov[2, 2], chains.filled[:, 0, :2]
    assert drawn.mean(axis=0) == pytest.approx(
        mean[:2] + slopes * (latent[0, 2] - mean[2]), abs=0.05
    )
    assert np.cov(drawn.T) == pytest.approx(cov[:2, :2] - np.outer(slopes, cov[2, :2]), abs=0.04)


def test_a_chain_depends_on_its_seed_alone():
    latent, categories = make_table(600)
    alone = started(latent, categories, [3, 2], 9, [7], Prior(5))
    among = started(latent, categories, [3, 2], 9, [5, 6, 7], Prior(5), n_threads=2)
    alone.run(2, draws_parameters=True)
    alone.run(3, draws_parameters=True)
    among.run(5, draws_parameters=True)
    assert np.array_equal(alone.filled[0], among.filled[2])
