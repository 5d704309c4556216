import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from distributed.comm.tcp import TCP

import discretemc as dmc
from discretemc.datasets import make_low_rank, make_ratings
from discretemc.distributed.shards import ClusterShards

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        yield client


def shuffled(observations):
    return observations.to_frame().sample(frac=1, random_state=0, ignore_index=True)


def make(name):
    quick = {"odmc": {"n_epochs": 4}, "ordinal": {"n_sweeps": 8}}.get(name, {})
    return dmc.create(name, random_state=0, progress=False, **quick)


def problem(name):
    if name == "rlmc":
        return make_low_rank(3000, 10, rank=2, density=0.7, random_state=0)
    return make_ratings(1200, 300, skew=0.5, random_state=0)


def estimates(model, planted):
    cells = planted.test.rows, planted.test.cols
    if isinstance(model, dmc.RLMC):
        return model.predict_new_rows(planted.train, *cells)
    return model.predict_continuous(*cells)


@pytest.mark.parametrize("name", ["odmc", "ordinal", "rlmc"])
def test_parquet_fit_equals_the_local_one_and_is_an_ordinary_model(client, name, tmp_path):
    planted = problem(name)
    frame = shuffled(planted.train)
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path / "entries")
    model = dmc.distributed.fit(make(name), tmp_path / "entries")
    assert (len(model.observations_), model.observations_.n_remote) == (0, len(frame))
    dmc.save(model, tmp_path / "model")
    local = make(name).fit(dmc.Observations.from_frame(frame))
    found = estimates(dmc.load(tmp_path / "model"), planted)
    np.testing.assert_allclose(found, estimates(local, planted), atol=1e-5)


def before_each_step(monkeypatch, action):
    submit = ClusterShards._submit

    def spy(self, task, step, shared, each):
        action(step)
        return submit(self, task, step, shared, each)

    monkeypatch.setattr(ClusterShards, "_submit", spy)


@pytest.mark.parametrize(("name", "fatal_step"), [("odmc", 12), ("ordinal", 25), ("rlmc", 8)])
def test_a_killed_worker_changes_nothing(client, name, fatal_step, monkeypatch):
    client.wait_for_workers(2)
    planted, steps = problem(name), []
    frame = dd.from_pandas(shuffled(planted.train), npartitions=3)
    unbroken = dmc.distributed.fit(make(name), frame)
    victim = min(client.run(os.getpid).values())

    def kill_once(step):
        steps.append(step)
        if len(steps) == fatal_step:
            os.kill(victim, signal.SIGKILL)

    before_each_step(monkeypatch, kill_once)
    broken = dmc.distributed.fit(make(name), frame)
    assert len(steps) > fatal_step
    assert estimates(broken, planted).tolist() == estimates(unbroken, planted).tolist()
    client.wait_for_workers(2)


def test_labels_repeats_and_bad_values_are_treated_as_on_one_machine(client):
    frame = pd.DataFrame(
        {"u": ["b", "a", "c", "b"], "f": [2**62, 1, 1, 2**62], "s": [1, 2, None, 5]}
    )
    columns = {"row": "u", "col": "f", "value": "s"}

    def fit(frame, method="odmc", **options):
        method = make(method) if method == "odmc" else method
        return dmc.distributed.fit(method, dd.from_pandas(frame, 3), **columns, **options)

    seen = fit(frame, duplicates="sum").observations_
    assert (seen.row_labels.tolist(), seen.col_labels.tolist()) == (["a", "b", "c"], [1, 2**62])
    assert (seen.levels.tolist(), seen.n_remote) == ([2, 6], 2)
    with pytest.raises(ValueError, match=f"row 'b', column {2**62} is given twice"):
        fit(frame)
    with pytest.raises(ValueError, match="row 'a', column 1 is not among the levels"):
        fit(frame, duplicates="last", levels=[1, 5])
    with pytest.raises(TypeError, match="SoftImpute cannot be fitted on a cluster"):
        fit(frame, "softimpute")


@pytest.mark.parametrize("name", ["odmc", "ordinal"])
def test_a_pass_moves_the_bytes_that_the_docs_state(client, name, monkeypatch):
    moved, write = [], TCP.write

    async def counting_write(self, *arguments, **options):
        moved.append(await write(self, *arguments, **options))
        return moved[-1]

    def traffic(n_passes):
        moved.clear()
        length = {"n_epochs" if name == "odmc" else "n_sweeps": n_passes}
        dmc.distributed.fit(dmc.create(name, rank=30, progress=False, **length), frame)
        return sum(moved)

    (n, m), w, workers = (300, 4000), 32, 2
    frame = dd.from_pandas(shuffled(make_ratings(n, m, random_state=0).train), 2).persist()
    client.wait_for_workers(workers)
    traffic(1)  # so that the frame is on the workers before counting
    monkeypatch.setattr(TCP, "write", counting_write)
    out = back = workers * m * (4 * w + 16)
    if name == "ordinal":
        back = (n + m) * (4 * w + 4)
        out = (n + m) * (8 * w + 4) + workers * back + (n + workers * m) * (4 * w + 4) / 4
    # This process holds the client and the scheduler, so it writes three of the four legs.
    assert (traffic(14) - traffic(6)) / 8 == pytest.approx(2 * out + back, rel=0.1)
