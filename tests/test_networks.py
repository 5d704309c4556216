"""Networks: reading edges, one answer for an undirected tie, splits, updates and saving."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import discretemc as dmc
from discretemc.core.protocol import offers
from discretemc.data.holdout import held_out_folds, hold_out, select_in_shard
from discretemc.evaluation import holdout, splits

from_edges = dmc.Observations.from_edges


def undirected_edges(n_nodes=24, density=0.5):
    rng = np.random.default_rng(0)
    place = rng.normal(size=n_nodes)
    a, b = np.nonzero(np.triu(rng.random((n_nodes, n_nodes)) < density, 1))
    weight = np.digitize(place[a] + place[b] + rng.normal(0, 0.4, len(a)), [-1, 0, 1]) + 1
    return pd.DataFrame({"source": a, "target": b, "weight": weight})


def cells(network):
    return set(network.to_frame().itertuples(index=False, name=None))


def is_mirrored(network):
    return cells(network) == {(b, a, value) for a, b, value in cells(network)}


def test_every_form_of_an_edge_list_gives_the_same_network():
    edges = undirected_edges()
    flipped = edges.rename(columns={"source": "target", "target": "source"})
    forms = [
        edges,
        flipped,
        pd.concat([edges, flipped]),
        tuple(edges[name].to_numpy() for name in edges),
        edges.to_numpy(),
        list(edges.itertuples(index=False, name=None)),
        pytest.importorskip("polars").from_pandas(edges),
        nx.from_pandas_edgelist(edges, edge_attr=True),
    ]
    expected = {(a, b, w) for a, b, w in edges.to_numpy()} | {
        (b, a, w) for a, b, w in edges.to_numpy()
    }
    for form in forms:
        network = from_edges(form, directed=False)
        assert cells(network) == expected
        assert len(network) == len(expected)
        assert network.row_labels.equals(network.col_labels)


def test_a_graph_brings_its_direction_lone_nodes_and_attributes():
    graph = nx.DiGraph([("b", "a"), ("b", "c")])
    graph.add_node("d", age=30, pos=(0, 1))
    graph.add_node("a", age=50, pos=(1, 1))
    network = from_edges(graph)
    assert network.directed
    assert network.col_labels.tolist() == list("abcd")
    assert cells(network) == {("b", "a", 1), ("b", "c", 1)}
    assert network.row_features.names == network.col_features.names == ["age"]


def test_bad_edges_are_named():
    ties = [("ann", "bo", 1), ("bo", "ann", 3)]
    with pytest.raises(ValueError, match="between 'ann' and 'bo' has two values, 1 and 3"):
        from_edges(ties, directed=False)
    assert from_edges(ties, directed=False, duplicates="mean").values.tolist() == [2, 2]
    with pytest.raises(TypeError, match="directed=True"):
        from_edges(ties)
    with pytest.raises(ValueError, match=r"only \['sign'\]"):
        from_edges(pd.DataFrame(ties, columns=["source", "target", "sign"]), directed=True)


def answers(model, rows, cols):
    found = [model.predict(rows, cols), model.predict_continuous(rows, cols)]
    if offers(model, "probabilities"):
        found.extend(model.predict_proba(rows, cols).T)
    if offers(model, "intervals"):
        found.extend(model.predict_interval(rows, cols))
    if offers(model, "draws"):
        found.extend(model.sample(rows, cols, 3, random_state=0))
    return np.array(found)


def assert_symmetric(model, n_nodes):
    rows, cols = np.indices((n_nodes, n_nodes)).reshape(2, -1)
    found = answers(model, rows, cols)
    square = found.reshape(-1, n_nodes, n_nodes)
    np.testing.assert_array_equal(square, square.transpose(0, 2, 1))
    np.testing.assert_array_equal(found, answers(model, cols, rows))


@pytest.mark.parametrize("name", [m.name for m in dmc.describe() if m.package == "discretemc"])
def test_every_method_gives_one_answer_for_an_undirected_tie(name):
    network = from_edges(undirected_edges(), directed=False)
    assert_symmetric(dmc.registry.resolve(name, random_state=0, n_jobs=1).fit(network), 26)


class Lopsided:
    """A bare plugin that knows nothing of networks."""

    def fit(self, observations):
        return self

    def predict(self, rows, cols):
        return np.asarray(rows) / 10

    def sample(self, rows, cols, n_draws, random_state=None):
        return np.random.default_rng(random_state).random((n_draws, len(rows)))


def test_a_wrapped_bare_plugin_gives_one_answer_too():
    model = dmc.evaluation.GridSearch(Lopsided(), {}, cv=2)
    model.fit(from_edges(undirected_edges(), directed=False))
    assert model.predict([3, 20], [20, 3]).tolist() == [0.3, 0.3]
    assert np.ptp(model.sample([3, 20], [20, 3], 4), axis=1).max() == 0


def test_splits_and_hold_outs_keep_a_tie_with_its_mirror():
    network = from_edges(undirected_edges(), directed=False)
    parts = [*holdout(network), *splits(network, KFold(3))[0], *hold_out(network, 0)]
    parts.append(network.take(held_out_folds(network, 0)[0]))
    parts.append(network.take(select_in_shard(network.row_codes, network.col_codes, 0.3, 0)))
    for part in parts:
        assert 0 < len(part) < len(network)
        assert part.is_undirected
        assert is_mirrored(part)


@pytest.mark.parametrize("name", ["ordinal", "odmc", "rlmc"])
def test_new_nodes_join_and_the_model_is_saved_as_a_network(name, tmp_path):
    model = dmc.create(name, random_state=0).fit(from_edges(undirected_edges(), directed=False))
    n_entries = len(model.observations_)
    model.partial_fit(dmc.Observations([25, 3], [1, 24], [4, 1]))
    model.partial_fit(from_edges([(1, 25, 4), (24, 25, 2)], directed=False))
    dmc.save(model, tmp_path / "model")
    loaded = dmc.load(tmp_path / "model")
    seen = loaded.observations_
    assert len(seen) == n_entries + 6
    assert is_mirrored(seen)
    assert seen.row_labels.equals(seen.col_labels)
    assert_symmetric(loaded, 27)
    np.testing.assert_array_equal(answers(loaded, [25], [2]), answers(model, [2], [25]))


def test_links_are_offered_within_a_community_and_never_to_oneself_or_a_partner():
    graph = nx.planted_partition_graph(4, 25, 0.4, 0.01, seed=0)
    offered = dmc.create("ordinal", random_state=0).fit(from_edges(graph)).recommend(n=3)
    pairs = offered[["row", "col"]].to_numpy()
    assert not any(a == b or graph.has_edge(a, b) for a, b in pairs)
    assert np.mean(pairs[:, 0] // 25 == pairs[:, 1] // 25) > 0.9


@pytest.mark.usefixtures("short_chains")
def test_the_benchmark_runs(capsys):
    from benchmarks.networks import main

    main(["--quick"])
    assert capsys.readouterr().out.count("\n") == 15


def test_methods_are_compared_on_a_network():
    network = from_edges(undirected_edges(), directed=False)
    scores = dmc.compare(["odmc", "doublemean"], network, cv=2, n_jobs=1)
    assert (scores["rmse"] < network.values.std()).all()
