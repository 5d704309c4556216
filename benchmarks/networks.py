"""Accuracy and time on networks: ``python -m benchmarks.networks [--quick]`` prints a table."""

import argparse
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import discretemc as dmc
from benchmarks.data import read_real
from discretemc.evaluation import holdout, rmse, splits
from papers.data import load

Line = tuple[str, float, float, str]
"""What is measured, its figure as a network, its figure otherwise, and the target."""

METHODS = ("ordinal", "odmc")
N_LINKS = 10
_NODES_AT_ONCE = 500


def _edges(name: str, quick: bool) -> pd.DataFrame:
    if not quick:
        return read_real(name)
    rng = np.random.default_rng(0)
    rows, cols = np.nonzero(np.triu(rng.random((40, 40)) < 0.4, 1))
    values = rng.choice([-2, 1, 3] if name == "bitcoin-otc" else [1, 2, 3], len(rows))
    split = rng.choice(["train", "train", "test"], len(rows))
    return pd.DataFrame({"row": rows, "col": cols, "value": values, "split": split})


def _network(edges: pd.DataFrame, directed: bool) -> dmc.Observations:
    return dmc.Observations.from_edges(edges, "row", "col", "value", directed=directed)


def _with_plain(network: dmc.Observations) -> list[dmc.Observations]:
    """The network, and its entries as a plain matrix: an undirected one mirrored by hand."""
    return [network, dmc.Observations.from_frame(network.to_frame())]


def _fit(name: str, entries: dmc.Observations) -> Any:
    return dmc.create(name, random_state=0, n_jobs=1, progress=False).fit(entries)


def _errors(name: str, train: dmc.Observations, test: pd.DataFrame, query: str) -> list[float]:
    models = [_fit(name, entries) for entries in _with_plain(train)]
    return [rmse(test["value"], getattr(m, query)(test["row"], test["col"])) for m in models]


def _bitcoin(quick: bool) -> Iterator[Line]:
    edges = _edges("bitcoin-otc", quick)
    train, test = _network(edges[edges["split"] == "train"], True), edges[edges["split"] == "test"]
    for name, targets in ("ordinal", ("at most 2.40", "at least 0.93")), ("odmc", ("", "")):
        models = [_fit(name, entries) for entries in _with_plain(train)]
        estimates = [model.predict_continuous(test["row"], test["col"]) for model in models]
        errors = [rmse(test["value"], each) for each in estimates]
        if name == "ordinal":  # the sign is ranked by its probability, where there is one
            estimates = [
                m.predict_proba(test["row"], test["col"]) @ (m.levels_ > 0) for m in models
            ]
        areas = [roc_auc_score(test["value"] > 0, each) for each in estimates]
        yield f"bitcoin-otc, `{name}`, RMSE", errors[0], errors[1], targets[0]
        yield f"bitcoin-otc, `{name}`, AUC of the sign", areas[0], areas[1], targets[1]


def _shared_contacts(quick: bool) -> Iterator[Line]:
    folds = splits(load("youtube", quick), 1 if quick else 5, test_size=0.9)
    for name, target in ("ordinal", "at most 1.68"), ("odmc", "at most 1.90"):
        runs = [_errors(name, train, test.to_frame(), "predict") for train, test in folds]
        own, plain = np.mean(runs, axis=0)
        yield f"YouTube's shared contacts, `{name}`, RMSE of levels", own, plain, target


def _airports(quick: bool) -> Iterator[Line]:
    edges = _edges("airports", quick)
    edges["value"] = np.log(edges["value"])
    train, test = _network(edges[edges["split"] == "train"], False), edges[edges["split"] == "test"]
    for name, target in ("ordinal", "at most 1.35"), ("odmc", ""):
        own, plain = _errors(name, train, test, "predict_continuous")
        yield f"airports, `{name}`, RMSE of log seats", own, plain, target


def _adjacency(network: dmc.Observations) -> sparse.csr_array:
    return sparse.csr_array((network.values, (network.row_codes, network.col_codes)), network.shape)


def adamic_adar(network: dmc.Observations, nodes: Any) -> Any:
    """The codes of each node's best new links. Of equal scores, the busier node's is first."""
    links, degrees = _adjacency(network), network.row_counts
    weighted = sparse.diags_array(1 / np.log(np.maximum(degrees, 2))) @ links
    picks = []
    for block in np.array_split(nodes, len(nodes) // _NODES_AT_ONCE + 1):
        scores = (links[block] @ weighted).toarray() + 1e-9 * degrees
        scores[links[block].nonzero()] = scores[np.arange(len(block)), block] = -np.inf
        picks.append(np.argpartition(-scores, N_LINKS, axis=1)[:, :N_LINKS].copy())
    return np.vstack(picks)


def _links(quick: bool) -> Iterator[Line]:
    train, test = holdout(_network(_edges("youtube-contact", quick).assign(value=1), False), 0.2)
    nodes, held = np.flatnonzero(test.row_counts), _adjacency(test)
    offered = _fit("ordinal", train).recommend(train.row_labels[nodes], N_LINKS)

    def recall(picks: Any) -> float:
        hits = held[nodes.repeat(N_LINKS), picks.ravel()].reshape(-1, N_LINKS)
        return float(np.mean(hits.sum(axis=1) / test.row_counts[nodes]))

    own, rival = recall(train.col_axis.encode(offered["col"])), recall(adamic_adar(train, nodes))
    yield f"youtube-contact, recall at {N_LINKS}, beside Adamic-Adar", own, rival, "above it"


def _times(quick: bool) -> Iterator[Line]:
    edges = _edges("bitcoin-otc", quick)
    networks = {
        "bitcoin-otc": _network(edges[edges["split"] == "train"], True),
        "shared contacts": holdout(load("youtube", quick), 0.9)[0],
    }
    for label, network in networks.items():
        for name in METHODS:
            seconds = np.empty((1 if quick else 2 if name == "ordinal" else 7, 2))
            for run in seconds:
                for side, entries in enumerate(_with_plain(network)):
                    started = perf_counter()
                    _fit(name, entries)
                    run[side] = perf_counter() - started
            own, plain = seconds.min(axis=0)
            yield (
                f"{label}, `{name}`, seconds to fit ({own / plain:.2f}x)",
                own,
                plain,
                "at most 1.5x",
            )


PARTS = {
    "bitcoin": _bitcoin,
    "contacts": _shared_contacts,
    "airports": _airports,
    "links": _links,
    "time": _times,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.networks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--quick", action="store_true", help="tiny generated data")
    options = parser.parse_args(arguments)
    print("| | as a network | as a plain matrix, or the rival | target |\n|---|---|---|---|")
    with threadpool_limits(1):
        for part in options.parts:
            for label, own, other, target in PARTS[part](options.quick):
                print(f"| {label} | {own:.3f} | {other:.3f} | {target} |", flush=True)


if __name__ == "__main__":
    main()
