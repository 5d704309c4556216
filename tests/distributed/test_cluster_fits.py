import os
import signal
from collections import Counter

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, get_worker
from distributed.comm.tcp import TCP

import discretemc as dmc
from discretemc.checkpoint import Checkpoint
from discretemc.datasets import make_low_rank, make_ratings
from discretemc.distributed.entries import ClusterEntries, shards_for
from discretemc.distributed.shards import ClusterShards, spread

pytestmark = pytest.mark.xdist_group("cluster")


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
    client.wait_for_workers(2, timeout=120)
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
    client.wait_for_workers(2, timeout=120)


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
    with pytest.raises(TypeError, match=r"SoftImpute cannot be fitted on a cluster.*odmc, ordinal"):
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
        model = dmc.create(name, rank=30, progress=False, **length)
        dmc.distributed.fit(model, frame, n_shards=n_shards)
        return sum(moved)

    (n, m), w, n_shards = (300, 4000), 32, 2
    frame = dd.from_pandas(shuffled(make_ratings(n, m, random_state=0).train), 2).persist()
    client.wait_for_workers(2, timeout=120)
    traffic(1)  # so that the frame is on the workers before counting
    monkeypatch.setattr(TCP, "write", counting_write)
    out = back = n_shards * m * (4 * w + 16)
    if name == "ordinal":
        back = (n + m) * (4 * w + 4)
        out = (n + m) * (8 * w + 4) + back + back / 4
    # This process holds the client and the scheduler, so it writes three of the four legs.
    assert (traffic(14) - traffic(6)) / 8 == pytest.approx(2 * out + back, rel=0.1)


def test_scales_are_inferred_as_on_one_machine(client):
    rng = np.random.default_rng(0)
    table = np.column_stack([*rng.integers(1, 6, (3, 400)), *rng.lognormal(size=(2, 400))])
    frame = shuffled(dmc.Observations.from_table(table))
    found = dmc.distributed.fit(make("rlmc"), dd.from_pandas(frame, 3)).observations_
    probes, cols = np.tile([-3.0, 2.4, 70.7], 5), np.arange(5, dtype=np.int32).repeat(3)
    expected = dmc.Observations.from_frame(frame).scales.snap(probes, cols)
    assert found.scales.snap(probes, cols).tolist() == expected.tolist()


def test_side_information_reaches_the_fit_with_its_unseen_labels(client):
    frame, rng = shuffled(problem("ordinal").train), np.random.default_rng(0)
    features = {
        "row_features": pd.DataFrame({"age": rng.normal(size=1205)}),
        "col_features": pd.DataFrame({"kind": rng.choice(list("abc"), 303)}),
    }
    model = dmc.distributed.fit(make("ordinal"), dd.from_pandas(frame, 3), **features)
    local = make("ordinal").fit(dmc.Observations.from_frame(frame), **features)
    assert model.observations_.n_remote == len(frame)
    cells = [0, 1203, 1204, 5], [0, 7, 7, 302]
    found = model.predict_continuous(*cells)
    np.testing.assert_allclose(found, local.predict_continuous(*cells), atol=1e-5)
    assert found[1] != found[2]


@pytest.mark.parametrize("name", ["odmc", "ordinal"])
def test_a_checkpoint_resumes_on_other_shards_but_not_other_data(
    client, name, tmp_path, monkeypatch
):
    planted, path, saves, save = problem(name), tmp_path / "fit", [], Checkpoint.save
    frame = shuffled(planted.train)
    model = make(name).set_params(checkpoint=path)

    def interrupt_once(self, get_state):
        save(self, get_state)
        saves.append(self)
        if len(saves) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr("discretemc.checkpoint.SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(Checkpoint, "save", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        dmc.distributed.fit(model, dd.from_pandas(frame, 3))
    swapped = frame.assign(value=frame["value"].to_numpy()[::-1])
    with pytest.raises(ValueError, match="differs in its data"):
        dmc.distributed.fit(model, dd.from_pandas(swapped, 3))
    resumed = dmc.distributed.fit(model, dd.from_pandas(frame, 2), n_shards=2)
    assert not path.exists()
    n_saves = len(saves)
    unbroken = make(name).fit(dmc.Observations.from_frame(frame))
    assert len(saves) == 2 * n_saves  # so no pass was done twice
    np.testing.assert_allclose(estimates(resumed, planted), estimates(unbroken, planted), atol=1e-5)


def test_an_adaptive_cluster_may_start_empty(start_cluster):
    planted = problem("odmc")
    frame = shuffled(planted.train)
    with start_cluster(0) as cluster, Client(cluster, set_as_default=False) as client:
        cluster.adapt(minimum=0, maximum=2, interval="100ms", wait_count=100)
        model = dmc.distributed.fit(make("odmc"), dd.from_pandas(frame, 3), client=client)
    local = make("odmc").fit(dmc.Observations.from_frame(frame))
    np.testing.assert_allclose(estimates(model, planted), estimates(local, planted), atol=1e-5)


def test_a_worker_that_comes_late_takes_its_share(start_cluster):
    def shards_by_worker():
        return sorted(Counter(shards.map(lambda shard: get_worker().address)).values())

    frame = dd.from_pandas(shuffled(problem("odmc").train), 3)
    with start_cluster(1) as cluster, Client(cluster, set_as_default=False) as client:
        shards = ClusterEntries(client, frame, None, "error", None).split("row")
        assert shards_by_worker() == [4]
        cluster.scale(2)
        client.wait_for_workers(2, timeout=120)
        assert shards_by_worker() == [2, 2]


def test_shards_follow_the_size_of_the_data():
    assert [shards_for(10**power) for power in (0, 7, 8, 9, 11)] == [4, 4, 32, 256, 256]


def test_shards_move_only_to_even_the_load():
    assert spread(list("abab"), list("ab")) == list("abab")
    assert spread(list("abab"), list("abc")) == list("abcb")
    assert spread(list("abcb"), list("bc")) == list("cbcb")
    assert spread(list("ab"), []) == [None, None]
