"""Find the columns that are sums, differences or means of others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from discretemc._utils.arrays import Floats, Integers
from discretemc._utils.records import record

_GLANCE = 5000
_MOST_COLUMNS = 300
_MOST_PARTS = 100
_SPARE_ROWS = 8


@record("total")
@dataclass(frozen=True)
class Total:
    """A column that is ``offset`` plus its weighted ``parts``. All are positions among columns."""

    col: int
    parts: tuple[int, ...]
    weights: tuple[float, ...]
    offset: float

    def of(self, numbers: Floats) -> Floats:
        return np.asarray(numbers[:, self.parts] @ np.array(self.weights) + self.offset)

    def describe(self, names: Sequence[Any]) -> str:
        """The formula, such as ``equal to q1 + q2 - q3``."""
        signs = ["+" if weight > 0 else "-" for weight in self.weights]
        terms = [f"{sign} {names[k]}" for sign, k in zip(signs, self.parts, strict=True)]
        formula = " ".join(terms).removeprefix("+ ")
        if abs(self.weights[0]) < 1:
            formula = f"({formula}) / {len(self.parts)}"
        if self.offset:
            formula += f" {'+' if self.offset > 0 else '-'} {abs(self.offset):g}"
        return f"equal to {formula}"


def find_totals(numbers: Floats, candidates: Integers) -> tuple[Total, ...]:
    """The totals among the candidate columns. No total is among the parts of a later one."""
    if not 3 <= len(candidates) <= _MOST_COLUMNS or len(numbers) <= _SPARE_ROWS:
        return ()
    sample = numbers[:: len(numbers) // _GLANCE + 1]
    is_seen = ~np.isnan(sample[:, candidates])
    scores = np.nan_to_num(sample[:, candidates])
    scores /= np.abs(scores).max(axis=0) + 1e-300
    scores = (scores - scores.sum(axis=0) / is_seen.sum(axis=0).clip(1)) * is_seen
    scores /= np.linalg.norm(scores, axis=0) + 1e-300
    precision = np.linalg.inv(scores.T @ scores + 1e-3 * np.eye(len(candidates)))
    is_free = np.ones(len(candidates), bool)
    totals = []
    # A total tends to come after its parts, and the others tell a good deal about it.
    for k in np.flatnonzero(precision.diagonal() > 1.3)[::-1]:
        if not is_free[k]:
            continue
        order = np.argsort(-np.abs(precision[k]) / np.sqrt(precision.diagonal()), kind="stable")
        others = candidates[order[is_free[order] & (order != k)]][:_MOST_PARTS]
        total = _proposal(sample, int(candidates[k]), others)
        if total is not None and _holds(total, numbers):
            totals.append(total)
            is_free[candidates == total.col] = False
    return tuple(totals)


def _proposal(sample: Floats, col: int, others: Integers) -> Total | None:
    """Regress on as many of the others as leaves enough whole rows, and round the weights."""
    is_whole = np.logical_and.accumulate(~np.isnan(sample[:, [col, *others]]), axis=1)[:, 1:]
    n_others = np.count_nonzero(is_whole.sum(axis=0) > np.arange(len(others)) + _SPARE_ROWS)
    if n_others < 2:
        return None
    others = others[:n_others]
    rows = sample[is_whole[:, n_others - 1]][: 200 + 2 * n_others]
    centred = rows[:, others] - rows[:, others].mean(axis=0)
    sizes = np.abs(linalg.qr(centred, mode="r", check_finite=False)[0].diagonal())
    is_new = sizes > 1e-6 * np.abs(centred).max(axis=0)  # another total adds nothing to its parts
    others = others[is_new]
    weights = np.linalg.lstsq(centred[:, is_new], rows[:, col] - rows[:, col].mean())[0]
    largest = np.abs(weights).max(initial=0)
    is_part = np.abs(weights) > largest / 2
    parts, signs = others[is_part], np.sign(weights[is_part])
    if len(parts) < 2:
        return None
    if abs(largest - 1) > 0.1:
        signs /= len(parts)
    if np.abs(weights[is_part] - signs).max() > 0.2 * abs(signs[0]):
        return None
    offset = float(np.median(rows[:, col] - rows[:, parts] @ signs))
    offset = float(np.rint(offset)) if abs(offset - np.rint(offset)) < 0.03 else offset
    if len(parts) > 2 and np.count_nonzero(signs > 0) == 1 and signs.max() == 1:
        # An item is the total less the other items.
        total = parts[signs.argmax()]
        parts, col = np.where(parts == total, col, parts), int(total)
        signs, offset = np.ones(len(parts)), -offset
    order = np.argsort(parts)
    return Total(col, tuple(parts[order].tolist()), tuple(signs[order].tolist()), offset + 0.0)


def _last_digit(values: Floats) -> float:
    """The unit of the last decimal place that the values use."""
    for unit in 10.0 ** -np.arange(7):
        if np.allclose(values / unit, np.rint(values / unit), rtol=2e-7, atol=1e-9):
            return float(unit)
    return 0.0


def _holds(total: Total, numbers: Floats) -> bool:
    """Whether 99% of the whole rows agree, but for rounding, and enough of them differ to tell."""
    misses = np.abs(numbers[:, total.col] - total.of(numbers))
    rows = numbers[:, [total.col, *total.parts]][~np.isnan(misses)]
    slack = 1e-6 * np.abs(rows).max()
    if abs(total.weights[0]) < 1:  # a mean is rounded
        slack += min(_last_digit(rows[:, 0]), 0.1) / 2
    is_telling = (np.count_nonzero(rows != np.median(rows, axis=0), axis=0) >= 3).all()
    is_close = slack < 0.2 * rows.std(axis=0).min()
    return bool(is_telling and is_close and np.mean(misses[~np.isnan(misses)] <= slack) >= 0.99)
