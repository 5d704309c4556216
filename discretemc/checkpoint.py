"""Let a long fit save its state now and then, and resume after it is killed."""

import time
from collections.abc import Callable
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from discretemc import __version__
from discretemc._utils.arrays import slices
from discretemc._utils.files import check_destination, remove_abandoned_drafts
from discretemc._utils.seeds import seed_from
from discretemc._utils.warning import warn_at_caller
from discretemc.core import archive
from discretemc.core.shards import Entries, Shard
from discretemc.data.network import cell_keys
from discretemc.data.observations import Observations

SECONDS_BETWEEN_SAVES = 60.0

_FREE_PARAMETERS = {"n_jobs", "progress", "checkpoint"}
_CHUNK = 2**16


class CheckpointWarning(UserWarning):
    """A checkpoint could not be written or removed. The fit itself is unharmed."""


def _sum_of_hashes(shard: Shard) -> int:
    """A sum, so that the total depends neither on the entries' order nor on how they are split."""
    entries, total = shard.observations, 0
    for part in slices(len(entries), _CHUNK):
        cells = cell_keys(entries.row_codes[part], entries.col_codes[part])
        hashes = pd.util.hash_array(cells) ^ entries.values[part].view(np.uint64)
        total += int(pd.util.hash_array(hashes).sum())
    return total


def _data_fingerprint(data: Entries | Observations, extra: Any) -> str:
    if isinstance(data, Observations):
        return archive.fingerprint([data, extra])
    total = sum(data.split("row").map(_sum_of_hashes)) % 2**64
    return archive.fingerprint([data.outline.take(slice(0)), total, extra])


def _identity(model: Any, data: Entries | Observations, extra: Any) -> dict[str, str]:
    """What must agree between the fit that wrote a checkpoint and the one that resumes it."""
    params = model.get_params(deep=False)
    if not isinstance(params.get("random_state"), Integral):
        params["random_state"] = None  # a generator has moved on; the saved seed stands for it
    return {
        "method": type(model).__name__,
        "discretemc version": __version__,
        "data": _data_fingerprint(data, extra),
    } | {
        name: archive.fingerprint(value.item() if isinstance(value, np.generic) else value)
        for name, value in params.items()
        if name not in _FREE_PARAMETERS
    }


class Checkpoint:
    """The saved progress of one fit, in the file that the model's ``checkpoint`` parameter names.

    With ``checkpoint=None`` it does nothing, so a fit loop needs no branch::

        with Checkpoint(self, entries) as checkpoint:
            state = checkpoint.state or first_state(checkpoint.seed)
            while state["epoch"] < n_epochs:
                state = one_epoch(state)
                checkpoint.save(lambda: state)

    The file is removed when the block ends with no error.

    Parameters
    ----------
    model : estimator
        Its parameters, but for ``n_jobs`` and ``progress``, must be those of the saved fit.
    data : Entries or Observations
        It must be the saved fit's data; ``Observations`` must also be in the same order.
    extra : optional
        Any other input of the fit that must not differ, such as side information.

    Attributes
    ----------
    state : object or None
        What was last saved, or None at a fresh start.
    seed : int
        The seed to use: from ``random_state``, or that of the fit being resumed.
    """

    def __init__(self, model: Any, data: Entries | Observations, extra: Any = None) -> None:
        self.state: Any = None
        self.seed = seed_from(getattr(model, "random_state", None))
        self._path: Path | None = None
        self._owns_file = False
        self._is_failing = False
        if model.checkpoint is not None:
            self._path = check_destination(model.checkpoint)
            remove_abandoned_drafts(self._path.parent)  # the rest of the fit may never save
            self._identity = _identity(model, data, extra)
            if self._path.exists():
                self._resume(self._path)
        self._last_saved = time.monotonic()

    def _resume(self, path: Path) -> None:
        saved = archive.read(path, "checkpoint")
        differing = [k for k, own in self._identity.items() if saved["identity"].get(k) != own]
        if differing:
            raise ValueError(
                f"the checkpoint {path} is of another fit, which differs in its "
                f"{', '.join(differing)}; delete it or choose another path"
            )
        self.state, self.seed, self._owns_file = saved["state"], saved["seed"], True

    def save(self, get_state: Callable[[], Any]) -> None:
        """Write ``get_state()`` if a minute has passed since the last save or the start.

        If the file cannot be written, as on a full disk, it warns and tries again a minute later.
        """
        if self._path is None or time.monotonic() - self._last_saved < SECONDS_BETWEEN_SAVES:
            return
        if not self._owns_file and self._path.exists():
            raise FileExistsError(f"another fit is writing the checkpoint {self._path}")
        saved = {"identity": self._identity, "seed": self.seed, "state": get_state()}
        try:
            archive.write(self._path, "checkpoint", saved)
        except OSError as error:
            self._warn_unsaved(error)
        else:
            self._owns_file, self._is_failing = True, False
        self._last_saved = time.monotonic()

    def _warn_unsaved(self, error: OSError) -> None:
        if self._is_failing:
            return
        self._is_failing = True
        restart = "from the last checkpoint written" if self._owns_file else "from the beginning"
        warn_at_caller(
            f"the checkpoint {self._path} could not be written ({error}). The fit goes on and "
            f"keeps trying; if it is stopped before that works, it will start again {restart}",
            CheckpointWarning,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, *_: object) -> None:
        if error is not None or self._path is None or not self._owns_file:
            return
        try:
            self._path.unlink(missing_ok=True)
        except OSError as failure:
            message = f"the fit is done, but its checkpoint could not be removed ({failure})"
            warn_at_caller(message, CheckpointWarning)
