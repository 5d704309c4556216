"""What the rest of a directed network says about a cell: its reverse, and its nodes' other ties."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from discretemc._utils.arrays import Codes, Floats, slices
from discretemc._utils.caching import once_per_object
from discretemc.data.holdout import hash_uniform
from discretemc.data.network import values_at
from discretemc.data.observations import Observations

_PRIOR_TIES = 2  # a node's mean is shrunk as if it had this many more ties, all average
_MOST_PARTNERS = 128  # of a node, which bounds the cost of a cell
_CELLS_AT_ONCE = 2**14


def reverse_values(network: Observations, rows: Codes, cols: Codes) -> Floats:
    """The observed value of each cell's reverse tie, or NaN."""
    return np.where(rows == cols, np.nan, values_at(network, cols, rows))


def _attitudes(network: Observations) -> sparse.csr_array:
    """For each node, +1 or -1 for the partners with whom it is on good or on bad terms.

    A busy node keeps those that come first in one shuffled order, so that two such nodes keep much
    the same ones. The last line is empty, for unknown nodes.
    """
    n_nodes, values = network.shape[0], network.values
    neutral = 0.0 if values.min() < 0 < values.max() else values.mean()
    place = np.argsort(hash_uniform(0, np.arange(n_nodes))).astype(np.int32)
    nodes = np.append(network.row_codes, network.col_codes)
    partners = place[np.append(network.col_codes, network.row_codes)]
    terms = sparse.csr_array((np.tile(values - neutral, 2), (nodes, partners)), (n_nodes + 1,) * 2)
    position = np.arange(terms.nnz) - terms.indptr[:-1].repeat(np.diff(terms.indptr))
    terms.data = np.sign(terms.data) * (position < _MOST_PARTNERS)
    terms.eliminate_zeros()
    return terms.astype(np.int8)


@dataclass(frozen=True, eq=False)
class Context:
    """The mean tie that each node gives and gets, and its attitudes. Code -1 is the last line."""

    roles: Floats
    attitudes: sparse.csr_array

    def triads(self, rows: Codes, cols: Codes) -> Floats:
        """How far each cell's two nodes agree on the partners that they share, and the logarithm
        of how many those are."""
        agreement, n_shared = np.empty((2, len(rows)))
        for cells in slices(len(rows), _CELLS_AT_ONCE):
            shared = self.attitudes[rows[cells]] * self.attitudes[cols[cells]]
            agreement[cells], n_shared[cells] = shared.sum(axis=1), np.diff(shared.indptr)
        return np.column_stack([agreement / (n_shared + _PRIOR_TIES), np.log1p(n_shared)])


@once_per_object
def context_of(network: Observations) -> Context:
    size, excess = network.shape[0] + 1, network.values - network.values.mean()
    roles = [
        np.bincount(codes, excess, size) / (np.bincount(codes, None, size) + _PRIOR_TIES)
        for codes in (network.row_codes, network.col_codes)
    ]
    return Context(np.column_stack(roles), _attitudes(network))
