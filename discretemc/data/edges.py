"""Read a network from an edge list or a NetworkX graph."""

from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from discretemc.data.labels import Labels, as_ids
from discretemc.data.network import both_ways, each_tie_once, node_axes, scale_of_ties
from discretemc.data.observations import Observations
from discretemc.data.reading import read_long, require_columns
from discretemc.data.repeats import Duplicates, resolve_repeats
from discretemc.data.scales import Scales
from discretemc.data.values import Levels, declare, name_cell, read_entries

WEIGHT = "weight"


def _weights(attributes: pd.DataFrame, value: Any) -> Any:
    """The values of the ties, among what is known of them. Without weights each is 1."""
    if value is None or (value == WEIGHT and not attributes.shape[1]):
        return np.ones(len(attributes))
    if value not in attributes.columns:
        raise ValueError(
            f"the edges have no {value!r}, only {attributes.columns.tolist()}; name their values "
            "with value=, or give value=None if they have none"
        )
    return attributes[value]


def _columns(edges: Any, source: Any, target: Any, value: Any) -> list[Any]:
    """The sources, the targets and the values."""
    if nw.dependencies.is_into_dataframe(edges):
        edges = nw.from_native(edges, eager_only=True).to_pandas()
        advice = "; name the two ends of a tie with source= and target="
        require_columns(edges, [source, target], advice)
        return [edges[source], edges[target], _weights(edges.drop(columns=[source, target]), value)]
    is_by_column = isinstance(edges, tuple)
    columns = list(edges) if is_by_column else [c for _, c in pd.DataFrame(edges).items()]
    if len(columns) not in (2, 3) or not all(map(pd.api.types.is_list_like, columns)):
        raise TypeError(
            "edges must be a DataFrame, a NetworkX graph, a tuple of arrays (sources, targets, "
            "values), or a list or array with a line (source, target, value) for each tie"
        )
    has_values = len(columns) == 3 and value is not None
    return columns if has_values else [*columns[:2], np.ones(len(columns[0]))]


def _attributes_of_nodes(graph: Any) -> pd.DataFrame | None:
    """Those that are one number, date or category for each node, and not such as a position."""
    nodes = pd.Index(list(graph.nodes), tupleize_cols=False)
    table = pd.DataFrame([attributes for _, attributes in graph.nodes(data=True)], nodes)
    table = table.loc[:, table.map(pd.api.types.is_scalar).all()]
    return table if table.shape[1] else None


def read_edges(
    edges: Any,
    source: Any,
    target: Any,
    value: Any,
    directed: bool | None,
    node_features: Any,
    levels: Levels,
    duplicates: Duplicates,
) -> Observations:
    """What ``Observations.from_edges`` gives."""
    lone_nodes = []
    if hasattr(edges, "is_directed"):
        lines = list(edges.edges(data=True))
        if directed and not edges.is_directed():
            raise ValueError("the graph is undirected; give graph.to_directed() for directed ties")
        directed = edges.is_directed() if directed is None else directed
        weights = _weights(pd.DataFrame([line[2] for line in lines]), value)
        columns = [[line[0] for line in lines], [line[1] for line in lines], weights]
        lone_nodes = [node for node, degree in edges.degree if not degree]
        node_features = _attributes_of_nodes(edges) if node_features is None else node_features
    else:
        columns = _columns(edges, source, target, value)
    if not isinstance(directed, bool | np.bool_):
        raise TypeError(
            "say whether the ties have a direction: directed=True if a's tie to b may differ "
            "from b's tie to a, and else directed=False"
        )

    raw = read_long(*columns)
    known = raw.row_axis.extend(raw.col_axis)[0]
    if lone_nodes:
        known = known.extend(Labels.factorize(as_ids(lone_nodes, "node"), "node")[0])[0]
    nodes = replace(known, index=known.index.sort_values())
    rows = nodes.encode(raw.row_axis.index)[raw.rows]
    cols = nodes.encode(raw.col_axis.index)[raw.cols]

    def name_tie(row: int, col: int) -> str:
        return name_cell(nodes.index[row], nodes.index[col])

    rows, cols, values, declared = read_entries(rows, cols, raw.values, declare(levels), name_tie)
    rows, cols, values = resolve_repeats(
        rows, cols, values, (len(nodes), len(nodes)), duplicates, name_tie
    )
    if not directed:
        rows, cols, values = each_tie_once(rows, cols, values, nodes.index, duplicates)
    scales = Scales.shared(scale_of_ties(values, declared), len(nodes))
    if not directed:
        rows, cols, values = both_ways(rows, cols, values)
    axes = node_axes(nodes.index)
    network = Observations.from_codes(axes, rows, cols, values, scales, directed=bool(directed))
    return network.with_features(row_features=node_features, col_features=node_features)
