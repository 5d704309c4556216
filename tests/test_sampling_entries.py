"""The shortcuts that scale inference takes on many entries."""

from collections import Counter

import numpy as np
import pytest

from discretemc import _kernels
from discretemc.data.inference import count_values


def test_each_group_is_sampled_at_its_rate(build):
    codes = np.tile(np.arange(4, dtype=np.int32), 50_000)
    chosen = _kernels.load("indexing", build).sample(codes, np.array([0, 0.1, 1, 16.0]))
    assert (np.diff(chosen) > 0).all()
    none, some, whole, capped = np.bincount(codes[chosen])
    assert (none, whole, capped) == (0, 50_000, 50_000)
    assert some == pytest.approx(5000, abs=300)


@pytest.mark.parametrize("last", [2.0, 7.5])
def test_a_value_that_comes_only_at_the_end_is_counted(last):
    values = np.append(np.tile([1.0, 2.0, 2.0], 3000), last)
    assert count_values(values).to_dict() == Counter(values.tolist())
