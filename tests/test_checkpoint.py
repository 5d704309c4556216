import errno
import os
import zipfile

import numpy as np
import pytest

import discretemc as dmc
from discretemc import checkpoint as checkpoints
from discretemc.checkpoint import Checkpoint, CheckpointWarning
from discretemc.core import archive

DATA = dmc.Observations([0, 0, 1, 2], ["a", "b", "a", "b"], [1, 2, 3, 2])


class Walk(dmc.BaseCompleter):
    """A random walk that can be interrupted."""

    def __init__(self, n_steps=5, *, random_state=None, n_jobs=None, checkpoint=None):
        self.n_steps, self.random_state = n_steps, random_state
        self.n_jobs, self.checkpoint = n_jobs, checkpoint

    def walk(self, data=DATA, stop_at=None):
        with Checkpoint(self, data) as checkpoint:
            self.seed = checkpoint.seed
            steps = checkpoint.state or []
            self.resumed_at = len(steps)
            for step in range(len(steps), self.n_steps):
                if step == stop_at:
                    raise KeyboardInterrupt
                steps.append(np.random.default_rng([self.seed, step]).random())
                checkpoint.save(lambda: steps)
        return steps


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    return tmp_path / "fit.checkpoint"


def interrupted(model, data=DATA):
    with pytest.raises(KeyboardInterrupt):
        model.walk(data, stop_at=3)
    return model


@pytest.mark.parametrize("random_state", [0, None, np.random.default_rng(0)])
def test_a_resumed_fit_is_the_unbroken_one(path, random_state):
    seed = interrupted(Walk(random_state=random_state, checkpoint=path)).seed
    resumed = Walk(random_state=random_state, n_jobs=2, checkpoint=str(path))
    assert resumed.walk() == [np.random.default_rng([seed, step]).random() for step in range(5)]
    assert resumed.resumed_at == 3
    assert not path.exists()


@pytest.mark.parametrize(
    ("params", "data", "cause"),
    [
        ({"n_steps": 6}, DATA, "n_steps"),
        ({"random_state": 1}, DATA, "random_state"),
        ({}, DATA.take(slice(3)), "data"),
        ({}, dmc.Observations(DATA.rows + 1, DATA.cols, DATA.values), "data"),
    ],
)
def test_the_checkpoint_of_another_fit_is_refused_and_kept(path, params, data, cause):
    interrupted(Walk(checkpoint=path))
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"differs in its {cause};"):
        Walk(checkpoint=path, **params).walk(data)
    assert path.read_bytes() == before


def test_a_file_that_is_not_this_fits_is_never_touched(path):
    with Checkpoint(Walk(checkpoint=path), DATA) as checkpoint:
        path.write_text("precious")
        with pytest.raises(FileExistsError, match="another fit"):
            checkpoint.save(list)
    with pytest.raises(ValueError, match="not a discretemc checkpoint"):
        Walk(checkpoint=path).walk()
    assert path.read_text() == "precious"


def test_a_quick_fit_writes_nothing_but_a_bad_path_fails_at_once(tmp_path):
    interrupted(Walk(checkpoint=tmp_path / "fit"))
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileNotFoundError, match="no folder"):
        Walk(checkpoint=tmp_path / "absent" / "fit").walk(stop_at=0)


def test_a_fit_outlives_a_full_disk_and_saves_again_when_there_is_room(path, monkeypatch):
    is_full = iter([False, True, True, False, True])

    def fsync(_):
        if next(is_full):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    model = Walk(6, random_state=0, checkpoint=path)
    with pytest.warns(CheckpointWarning, match="No space left.*The fit goes on") as caught:  # noqa: SIM117
        with pytest.raises(KeyboardInterrupt):
            model.walk(stop_at=5)
    assert len(caught) == 2  # once for each time that the disk filled up
    assert os.listdir(path.parent) == [path.name]
    is_full = iter([True, True])
    with pytest.warns(CheckpointWarning, match="from the last checkpoint written"):
        assert model.walk() == Walk(6, random_state=0).walk()
    assert model.resumed_at == 4
    assert not os.listdir(path.parent)


def test_a_checkpoint_with_a_replaced_array_is_refused(path):
    with pytest.raises(KeyboardInterrupt), Checkpoint(Walk(checkpoint=path), DATA) as checkpoint:  # noqa: PT012
        checkpoint.save(lambda: np.arange(8))
        raise KeyboardInterrupt
    with zipfile.ZipFile(path) as file:
        manifest = file.read("discretemc.json")
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("discretemc.json", manifest)
        with file.open("0.npy", "w") as member:
            np.save(member, np.arange(4))
    with pytest.raises(archive.ArchiveError, match=r"0\.npy is not the array that was saved"):
        Checkpoint(Walk(checkpoint=path), DATA)


def test_a_checkpoint_in_an_older_format_is_refused_and_kept(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT_VERSION", 1)
        interrupted(Walk(checkpoint=path))
    with pytest.raises(ValueError, match="is of another fit, by discretemc"):
        Walk(checkpoint=path).walk()
    assert path.exists()
