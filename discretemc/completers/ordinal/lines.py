"""A shard's entries in the sampler's form, and the steps that run where they are.

A line is a row or a column. Every step is a pure function of its arguments.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discretemc._kernels import gibbs
from discretemc._utils.arrays import Codes, Floats, Offsets, Singles
from discretemc._utils.threads import thread_count
from discretemc.completers.latent.links import Links
from discretemc.core.shards import Axis, Shard, Shards
from discretemc.data.lines import Lines, group_sorted

_ENTRIES_PER_TASK = 2048
_MOST_TASKS = 512
_LINE_OVERHEAD = 32  # a line costs about as much as this many entries


@dataclass(frozen=True, eq=False)
class SamplerLines(Lines):
    """Entries grouped by line and sorted within it, as the ``gibbs`` kernel describes.

    ``streams`` names each line's random numbers; ``tasks`` marks runs of about equal work.
    """

    segments: Codes
    fractions: Singles
    streams: NDArray[np.uint64]
    tasks: Offsets
    longest: int

    @classmethod
    def of(
        cls,
        offsets: Offsets,
        others: Codes,
        segments: Codes,
        fractions: Singles,
        streams: NDArray[np.uint64],
    ) -> SamplerLines:
        work = offsets + _LINE_OVERHEAD * np.arange(len(offsets))
        marks = np.arange(0, work[-1], max(_ENTRIES_PER_TASK, work[-1] // _MOST_TASKS))
        tasks = np.searchsorted(work, np.append(marks, work[-1]))
        longest = int(np.diff(offsets).max(initial=0))
        return cls(offsets, others, segments, fractions, streams, tasks, longest)


def group_entries(shard: Shard, axis: Axis, links: Links) -> SamplerLines:
    entries, span = shard.observations, shard.span
    segments, fractions = links.encode(entries.values, entries.col_codes)
    sides = slice(None, None, 1 if axis == "row" else -1)
    owners, others = (entries.row_codes, entries.col_codes)[sides]
    n_lines, n_others = entries.shape if axis == "row" else entries.shape[::-1]
    offsets, order = group_sorted(owners, others, n_lines, n_others)
    return SamplerLines.of(
        offsets[span.start : span.stop + 1],
        np.pad(others[order], (0, 8)),
        np.pad(segments[order], (0, 8)),
        fractions[order] if len(fractions) else fractions,
        pd.util.hash_array(np.arange(span.start, span.stop)),
    )


def _joined(parts: list[Singles]) -> Singles:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _pieces(shards: Shards[SamplerLines], *arrays: Singles) -> list[tuple[Singles, ...]]:
    return [tuple(array[span] for array in arrays) for span in shards.spans]


def _run(lines: SamplerLines, own: tuple[Singles, ...], kernel: str, *shared: Any) -> Any:
    """A kernel's last argument is its threads, and a worker has its own number of them."""
    return getattr(gibbs, kernel)(lines, *own, *shared[:-1], thread_count(shared[-1]))


def draw_lines(
    shards: Shards[SamplerLines],
    factors: Singles,
    prior_means: Singles,
    precision: Singles,
    *shared: Any,
) -> tuple[Singles, Singles]:
    """``gibbs.draw_lines`` over all shards."""
    parts = shards.map(
        _run, "draw_lines", *shared, each=_pieces(shards, factors, prior_means, precision)
    )
    return _joined([part[0] for part in parts]), _joined([part[1] for part in parts])


def cut_derivatives(
    shards: Shards[SamplerLines], factors: Singles, precision: Singles, *shared: Any
) -> Floats:
    """``gibbs.cut_derivatives`` over all shards."""
    return np.sum(
        shards.map(_run, "cut_derivatives", *shared, each=_pieces(shards, factors, precision)), 0
    )


def sum_partners(shards: Shards[SamplerLines], values: Singles, n_threads: int) -> Singles:
    """``gibbs.sum_partners`` over all shards."""
    return _joined(shards.map(_run, "sum_partners", values, n_threads, each=_pieces(shards)))
