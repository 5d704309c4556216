"""Entries whose rows and columns are the nodes of one network.

Both axes hold the same labels under the same codes, and all ties share one scale. An undirected tie
is stored both ways, so that a method which knows nothing of networks sees it from both ends.
"""

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Codes, Floats, Integers, first_positions
from discretemc._utils.caching import once_per_object
from discretemc.data.growth import grow_scales
from discretemc.data.inference import infer_scales
from discretemc.data.labels import Labels, plain
from discretemc.data.observations import Observations
from discretemc.data.repeats import Duplicates, resolve_repeats
from discretemc.data.scales import Scale, Scales


def cell_keys(rows: Integers, cols: Integers) -> Integers:
    """One number for each cell, which is negative if a code is."""
    return (rows.astype(np.int64) << 32) | cols


def count_cells(rows: Integers, cols: Integers) -> int:
    """The number of different pairs of codes."""
    return len(pd.unique(cell_keys(rows, cols)))


@once_per_object
def _index_of_cells(network: Observations) -> pd.Index:
    return pd.Index(cell_keys(network.row_codes, network.col_codes))


def values_at(network: Observations, rows: Codes, cols: Codes) -> Floats:
    """The observed value of each cell, or NaN."""
    entries = _index_of_cells(network).get_indexer(cell_keys(rows, cols))
    values = np.full(len(entries), np.nan)
    values[entries >= 0] = network.values[entries[entries >= 0]]
    return values


def node_axes(nodes: pd.Index) -> tuple[Labels, Labels]:
    return Labels(nodes, "row"), Labels(nodes, "column")


def scale_of_ties(values: Floats, declared: Scale | None) -> Scale:
    """The one scale of a network's values. Nodes are not variables with units of their own."""
    return infer_scales(values, np.zeros(len(values), np.int32), (len(values), 1), declared)[0]


def grown_scale_of_ties(network: Observations, values: Floats, n_old: int) -> Scale:
    """The network's scale, once it has these values, of which those from ``n_old`` on are new."""
    old, cols = Scales.shared(network.scales[0], 1), np.zeros(len(values), np.int32)
    grown = grow_scales(old, old, old.of_column, cols, values, n_old, len(values), network.n_remote)
    return grown[0]


def each_tie_once(
    rows: Codes, cols: Codes, values: Floats, nodes: pd.Index, duplicates: Duplicates
) -> tuple[Codes, Codes, Floats]:
    """Undirected ties from the lower code to the higher, given entries with no repeated cell."""
    low, high = np.minimum(rows, cols), np.maximum(rows, cols)
    ties, first = distinct_ties(rows, cols)
    is_new_value = values != values[first][ties]
    if duplicates == "error" and is_new_value.any():
        entry = int(is_new_value.argmax())
        one, other = plain(nodes[low[entry]]), plain(nodes[high[entry]])
        earlier = first[ties[entry]]
        raise ValueError(
            f"the undirected tie between {one!r} and {other!r} has two values, "
            f"{values[earlier]:g} and {values[entry]:g}; give directed=True, or choose with "
            "duplicates='first', 'last', 'mean' or 'sum'"
        )
    if not is_new_value.any():
        return low[first], high[first], values[first]
    kept = np.append(first, np.flatnonzero(is_new_value))
    shape = len(nodes), len(nodes)
    return resolve_repeats(low[kept], high[kept], values[kept], shape, duplicates, "{}, {}".format)


def distinct_ties(rows: Integers, cols: Integers) -> tuple[Integers, Integers]:
    """``ties, first``: the number of each cell's undirected tie, and each tie's first cell."""
    ties = pd.factorize(cell_keys(np.minimum(rows, cols), np.maximum(rows, cols)))[0]
    return ties, first_positions(ties)


def both_ways(rows: Codes, cols: Codes, values: Floats) -> tuple[Codes, Codes, Floats]:
    """The entries, and then their mirrors. A node's tie with itself is its own mirror."""
    apart = rows != cols
    return (
        np.append(rows, cols[apart]),
        np.append(cols, rows[apart]),
        np.append(values, values[apart]),
    )


def as_network(entries: Observations, directed: bool, duplicates: Duplicates) -> Observations:
    """The entries as ties between the labels of both axes."""
    if entries.is_network and entries.directed != directed:
        raise ValueError("directed and undirected ties cannot be in one network")
    nodes, node_of_col = entries.row_axis.extend(entries.col_axis)
    rows, cols, values = entries.row_codes, node_of_col[entries.col_codes], entries.values
    if not directed:
        rows, cols, values = both_ways(*each_tie_once(rows, cols, values, nodes.index, duplicates))
    scale = entries.scales[0] if len(entries.scales) == 1 else scale_of_ties(values, None)
    scales = Scales.shared(scale, len(nodes))
    network = Observations.from_codes(
        node_axes(nodes.index), rows, cols, values, scales, directed=directed
    )
    return network._with(row_features=entries.row_features, col_features=entries.col_features)


def further_ties(network: Observations, more: Observations, duplicates: Duplicates) -> Observations:
    """``more`` in the network's form, less undirected ties that merely repeat what it has."""
    more = as_network(more, bool(network.directed), duplicates)
    if network.directed or duplicates != "error":
        return more
    codes = network.row_axis.encode(more.row_labels)
    return more.take(
        values_at(network, codes[more.row_codes], codes[more.col_codes]) != more.values
    )
