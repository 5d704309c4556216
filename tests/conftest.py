import signal
from functools import cache

import pytest
from hypothesis import settings

import discretemc as dmc
from benchmarks import data
from discretemc import _kernels
from discretemc.completers.ordinal import fitting

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")

# A shell makes its background jobs ignore Ctrl-C, and the programs that tests start would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data_folder():
    try:
        return data.data_folder()
    except FileNotFoundError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def real_split(data_folder):
    """real_split(name) gives the training Observations and the test DataFrame."""

    @cache
    def split(name, column="split"):
        frame = data.read_real(name)
        train = dmc.Observations.from_frame(frame[frame[column] == "train"])
        return train, frame[frame[column] == "test"]

    return split


@pytest.fixture
def short_chains(monkeypatch):
    """For tests that do not judge accuracy: on small data, a default chain takes a second."""
    monkeypatch.setattr(fitting, "_default_sweeps", lambda n_entries, n_cells: 40)


@pytest.fixture(params=_kernels.runnable_builds())
def build(request):
    """Each kernel build that this CPU runs; load one with _kernels.load(name, build)."""
    return request.param
