"""An edge list: a long file whose two columns of ids name the nodes of one network."""

import re
from argparse import Namespace
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Bools, Integers
from discretemc.cli.layouts.ids import Ids
from discretemc.cli.layouts.long import Long
from discretemc.cli.layouts.matrices import Entries
from discretemc.cli.messages import counted, quoted
from discretemc.cli.sheet import Sheet
from discretemc.cli.spelling import is_number
from discretemc.data.network import cell_keys
from discretemc.tables.spelling import as_word

_END = re.compile(
    "(source|target|from|to|src|dst|node|ego|alter|sender|receiver)"
    "[ _.-]?(node)?[ _.-]?(id|[12ab])?"
)
# As the comments of SNAP and of KONECT have it.
_DIRECTED = re.compile(r"\bdirected\b|^% *asym\b", re.IGNORECASE)
_UNDIRECTED = re.compile(r"\bundirected\b|^% *sym\b", re.IGNORECASE)
_LEAST_SHARED = 0.3  # of the ids of the column that has fewer
_FEWEST_TO_TELL = 10


def _declared_direction(sheet: Sheet, options: Namespace) -> bool | None:
    """Whether the options, or else the file's comments, call the ties directed."""
    if options.directed is not None:
        return bool(options.directed)
    is_directed = any(map(_DIRECTED.search, sheet.comments))
    is_undirected = any(map(_UNDIRECTED.search, sheet.comments))
    return None if is_directed == is_undirected else is_directed


def is_edge_list(sheet: Sheet, columns: list[int], options: Namespace) -> bool:
    """Whether both columns of ids name the same things. Users and films are both numbered from 1,
    so shared numbers count only under a header such as source and target."""
    if options.layout == "long" and options.directed is None:
        return False
    if _declared_direction(sheet, options) is not None:
        return True
    has_header = all(_END.fullmatch(as_word(sheet.names[col])) for col in columns[:2])
    if not has_header and all(map(is_number, sheet.examples(columns[0])[:100])):
        return False
    sources, targets = (set(sheet.distinct(col)[1]) for col in columns[:2])
    return len(sources & targets) >= _LEAST_SHARED * min(len(sources), len(targets))


class Edges(Long):
    matrix: Entries

    def _read_ids(self, columns: list[int]) -> list[Ids]:
        """Both columns with the names of all the nodes."""
        sources, targets = super()._read_ids(columns)
        is_new = ~targets.names.isin(sources.names)
        names = sources.names.append(targets.names[is_new])
        cells = pd.concat([sources.cells, targets.cells[is_new]])
        target_codes = names.get_indexer(targets.names)[targets.codes]
        return [
            replace(sources, names=names, cells=cells),
            replace(targets, codes=target_codes, names=names, cells=cells),
        ]

    def _matrix(self, keywords: dict[str, Any]) -> Entries:
        entries = Entries(self.lines, keywords, self.options)
        values = entries.table.reading.cells
        conflict = self._conflict(values[:, 0]) if values.size else None
        directed = _declared_direction(self.sheet, self.options)
        entries.directed = self._direction_shown(conflict) if directed is None else directed
        if conflict and not entries.directed and self.options.duplicates is None:
            sheet, lines = self.sheet, self.lines
            one, other = (quoted(lines.row_names[lines.rows[line]]) for line in conflict)
            raise ValueError(
                f"{sheet.name}, {sheet.unit}s {sheet.line(conflict[0])} and "
                f"{sheet.line(conflict[1])}: the undirected tie between {one} and {other} has two "
                "values; give --directed, or choose with --duplicates first, last, mean or sum"
            )
        return entries

    @cached_property
    def _reverse_lines(self) -> Integers:
        """For each line, one that has its ids the other way round, or -1."""
        rows, cols = self.lines.rows, self.lines.cols
        keys, first = np.unique(cell_keys(rows, cols), return_index=True)
        found = pd.Index(keys).get_indexer(cell_keys(cols, rows))
        return np.where((found >= 0) & (rows != cols), first[found], -1)

    @property
    def _is_listed_both_ways(self) -> bool:
        return bool((self._reverse_lines >= 0)[self.lines.rows != self.lines.cols].all())

    def _conflict(self, values: Any) -> tuple[int, int] | None:
        """The first two lines that give a pair of nodes different values."""
        reverses = self._reverse_lines
        lines = np.flatnonzero((reverses >= 0) & (np.abs(values - values[reverses]) > 0))
        return (int(lines[0]), int(reverses[lines[0]])) if len(lines) else None

    def _direction_shown(self, conflict: tuple[int, int] | None) -> bool:
        """Directed if a pair has two values; undirected if all are listed twice, or in order."""
        if conflict:
            return True
        names = self.lines.row_names
        numbers = pd.to_numeric(names, errors="coerce")
        rank = (names if numbers.isna().any() else numbers).argsort().argsort()
        steps = rank[self.lines.cols] - rank[self.lines.rows]
        is_in_order = (steps >= 0).all() or (steps <= 0).all()
        if len(steps) >= _FEWEST_TO_TELL and (is_in_order or self._is_listed_both_ways):
            return False
        raise ValueError(
            f"{self.sheet.name} lists the ties of a network, but does not show whether they have "
            "a direction; say which with --directed or --undirected, or give --layout long if "
            "its two columns of ids name different things"
        )

    def describe(self) -> list[str]:
        kind = "directed" if self.matrix.directed else "undirected"
        other = "undirected" if self.matrix.directed else "directed"
        advice = f" (--{other} says otherwise)" if self.options.directed is None else ""
        nodes = counted(len(self.ids[0].names), "node")
        return [*super().describe(), f"A network of {nodes}, with {kind} ties{advice}."]

    @cached_property
    def _listed(self) -> pd.Index:
        rows, cols = self.lines.rows, self.lines.cols
        keys = cell_keys(rows, cols)
        if not self.matrix.directed:
            keys = np.append(keys, cell_keys(cols, rows))
        return pd.Index(keys).unique()

    @cached_property
    def _lacks(self) -> tuple[bool, bool]:
        """Whether the file leaves out ties of a node with itself, and the mirrors of ties."""
        has_own_ties = (self.lines.rows == self.lines.cols).any()
        return not has_own_ties, not (self.matrix.directed or self._is_listed_both_ways)

    def _gets_line(self, rows: Integers, cols: Integers) -> Bools:
        lacks_own_ties, lacks_mirrors = self._lacks
        gets_line = self._listed.get_indexer(cell_keys(rows, cols)) < 0
        if lacks_own_ties:
            gets_line &= rows != cols
        if lacks_mirrors:
            rank = self.ids[0].names.argsort().argsort()
            gets_line &= rank[rows] <= rank[cols]
        return gets_line

    def _count_added_lines(self) -> int:
        n_nodes, (lacks_own_ties, lacks_mirrors) = len(self.ids[0].names), self._lacks
        n_own = len(np.unique(self.lines.rows[self.lines.rows == self.lines.cols]))
        n_between = n_nodes * (n_nodes - 1) - (len(self._listed) - n_own)
        return n_between // (2 if lacks_mirrors else 1) + (0 if lacks_own_ties else n_nodes - n_own)
