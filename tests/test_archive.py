import datetime as dt
import json
import os
import pickle
import subprocess
import sys
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import discretemc as dmc
from discretemc._utils.files import replacing
from discretemc.core import archive as _archive
from discretemc.core.archive import ArchiveError, fingerprint

SCALARS = [
    *(None, True, 2**70, -(2**63), 0.1, -0.0, float("inf"), float("nan"), "é\0\ud800", b"\0\xff"),
    *(np.float32(0.1), np.float64(0.1), np.uint64(2**64 - 1), np.bool_(True), np.str_("")),
    *(np.datetime64("2020-01-02"), Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=7), Path("a/b")),
    *(dt.date(1, 2, 3), dt.datetime(2020, 1, 2, 3, 4, 5, 6), dt.time(1, 2), dt.timedelta(-1, 2, 3)),
    *(
        pd.NA,
        pd.NaT,
        pd.Timedelta(1),
        pd.Period("2020Q1"),
        pd.Period("2020-01"),
        pd.Interval(0, 1.5),
    ),
    pd.Timestamp("2020-01-01 00:00:00.000000001"),
    pd.Timestamp("2020-10-25 01:30", tz="UTC").tz_convert("Europe/London"),
    pd.Timestamp("2020-01-01 12:00+05:30"),
    *(range(1, 6), slice(2, None), (1, ("a", 2.5)), {(1, 2): [3], 4: {"shared": [0]}}, {1, 2}),
]
INDEXES = [
    pd.RangeIndex(3, 30, 3, name="n"),
    pd.Index([2**63 - 1, 1234567890123456789]),
    pd.Index([2**64 - 1, 1], dtype=np.uint64),
    pd.Index([2**64 - 1, -1], dtype=object),
    pd.Index(["007", "7", "", "a\0"]),
    pd.Index(["a", "b"], dtype=object),
    pd.Index([2**62 + 1, None], dtype="Int64"),
    pd.Index([("a", 1), ("b", 2)], tupleize_cols=False),
    pd.Index([dt.date(2020, 1, 1)]),
    pd.Index([], dtype=object),
    pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["x", None]),
    pd.to_datetime(["2020-01-01", "2021-06-01"]),
    pd.to_datetime(["2020-01-01", "2021-06-01"]).tz_localize("America/New_York"),
    pd.to_timedelta([1, 2], unit="s"),
    pd.period_range("2020-01", periods=2, freq="M"),
    pd.interval_range(0, 3),
    pd.CategoricalIndex(["lo", "hi"], ["lo", "mid", "hi"], ordered=True),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def again(tree, path):
    _archive.write(path, "model", tree)
    return _archive.read(path, "model")


def rewrite(path, **changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["discretemc.json"] = json.dumps(json.loads(members["discretemc.json"]) | changes)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("value", SCALARS, ids=ascii)
def test_scalars_come_back_exactly(value, path):
    loaded = again(value, path)
    assert (type(loaded), repr(loaded)) == (type(value), repr(value))


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: str(index.dtype))
def test_labels_come_back_exactly(index, path):
    pd.testing.assert_index_equal(again(index, path), index, exact=True)


def test_arrays_keep_values_dtype_and_order(path):
    grid = np.arange(12.0).reshape(3, 4)
    arrays = [
        grid,
        grid.T,
        grid[::2, 1::2],
        np.empty((0, 3), np.int8),
        np.array(2),
        np.array(["a"]),
    ]
    for loaded, array in zip(again(arrays, path), arrays, strict=True):
        np.testing.assert_array_equal(loaded, array, strict=True)
        assert loaded.flags.writeable
    assert again(grid.T, path).flags.f_contiguous


def test_tables_sparse_matrices_and_generators(path):
    frame = pd.DataFrame(
        {"a": [1.5, None], "b": ["x", None], "c": pd.Categorical([1, 2])}, ["r"] * 2
    )
    matrix = sparse.csr_array(np.eye(3))
    rng, legacy = np.random.default_rng(0), np.random.RandomState(0)
    legacy.normal()
    loaded = again([frame, frame["b"], matrix, rng, legacy], path)
    pd.testing.assert_frame_equal(loaded[0], frame)
    pd.testing.assert_series_equal(loaded[1], frame["b"])
    assert type(loaded[2]) is sparse.csr_array
    assert (loaded[2] != matrix).nnz == 0
    assert (loaded[3].normal(), loaded[4].normal()) == (rng.normal(), legacy.normal())


def test_what_is_shared_is_stored_once_and_stays_immutable(path):
    seen = dmc.Observations(["a", "b"], [1, 2], ["lo", "hi"], levels=["lo", "hi"])
    first, second = again([seen, seen], path)
    assert first is second
    assert not first.values.flags.writeable
    pd.testing.assert_frame_equal(first.to_frame(), seen.to_frame())


def test_a_failed_write_leaves_the_old_file_alone(path):
    _archive.write(path, "model", 1)
    with pytest.raises(TypeError, match=r"builtins\.function cannot be saved"):
        _archive.write(path, "model", [lambda: 0])
    with pytest.raises(KeyboardInterrupt), replacing(path):
        raise KeyboardInterrupt
    assert _archive.read(path, "model") == 1
    assert os.listdir(path.parent) == [path.name]


WRITER = """
import sys
from discretemc._utils.files import replacing
with replacing(sys.argv[1]) as file:
    file.write(b"whole")
    print("writing", flush=True)
    sys.stdin.read()
"""


def test_the_next_save_removes_the_draft_of_a_killed_save_but_not_of_a_running_one(path):
    def start(name):
        command = [sys.executable, "-c", WRITER, path.with_name(name)]
        writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert writer.stdout.readline() == b"writing\n"
        return writer

    path.with_name(".discretemc-notes.tmp").touch()
    with start("running") as running, start("killed") as killed:
        killed.kill()
        killed.wait()
        assert len(os.listdir(path.parent)) == 3
        _archive.write(path, "model", 1)
        running.communicate()
    assert path.with_name("running").read_bytes() == b"whole"
    assert sorted(os.listdir(path.parent)) == [".discretemc-notes.tmp", "file", "running"]


def test_many_saves_at_once_leave_one_whole_file(path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda k: _archive.write(path, "model", np.full(9, k)), range(200)))
    assert len(set(_archive.read(path, "model"))) == 1
    assert os.listdir(path.parent) == [path.name]


def test_replacing_keeps_permissions_and_links(path):
    path.touch(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    _archive.write(link, "model", 1)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600


def test_impossible_destinations_are_named(path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        _archive.write(path / "inner", "model", 1)
    with pytest.raises(OSError, match="not an ordinary file"):
        _archive.write(path.parent, "model", 1)


def test_no_truncation_or_changed_byte_gives_a_wrong_tree(path):
    _archive.write(path, "model", ["text", np.arange(5.0)])
    whole = path.read_bytes()
    for position in range(len(whole)):
        path.write_bytes(whole[:position])
        with pytest.raises(ArchiveError, match=r"truncated|not a discretemc model"):
            _archive.read(path, "model")
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        try:
            text, numbers = _archive.read(path, "model")
        except ArchiveError, MemoryError:
            continue
        assert (text, numbers.tolist()) == ("text", [0, 1, 2, 3, 4])


def test_foreign_and_newer_files_are_refused(path):
    path.write_bytes(pickle.dumps([1]))
    with pytest.raises(ArchiveError, match="not a discretemc model"):
        _archive.read(path, "model")
    with path.open("wb") as file:
        np.savez(file, a=np.ones(2))
    with pytest.raises(ArchiveError, match="not a discretemc model"):
        _archive.read(path, "model")
    _archive.write(path, "checkpoint", 1)
    with pytest.raises(ArchiveError, match="is a checkpoint, not a model"):
        _archive.read(path, "model")
    rewrite(path, format=_archive.FORMAT_VERSION + 1, written_by="9.0")
    with pytest.raises(ArchiveError, match=r"newer format, by discretemc 9\.0"):
        _archive.read(path, "checkpoint")


def test_a_pickled_array_is_never_unpickled(path):
    _archive.write(path, "model", None)
    with zipfile.ZipFile(path, "a") as archive, archive.open("0.npy", "w") as member:
        np.save(member, np.array([{}], object))
    rewrite(path, tree={"array": [0, True]})
    with pytest.raises(ArchiveError, match="allow_pickle"):
        _archive.read(path, "model")


def test_a_fingerprint_follows_values_not_memory():
    grid = np.arange(6.0).reshape(2, 3)
    assert fingerprint([grid, grid]) == fingerprint([grid.copy(), np.asfortranarray(grid)])
    others = [grid, grid.reshape(3, 2), grid + 1e-9, grid.view(np.int64), *INDEXES]
    assert len(set(map(fingerprint, others))) == len(others)
