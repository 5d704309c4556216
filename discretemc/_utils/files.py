"""Write a file so that nobody ever sees half of it, and so that no draft stays for good."""

import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]

_DRAFT_NAME = ".discretemc-{}.tmp"
_ANY_DRAFT = _DRAFT_NAME.format("[0-9a-f]" * 32)


def check_destination(path: PathLike) -> Path:
    """The file that writing to ``path`` would replace, or the reason why it cannot."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it exists and is not an ordinary file")
    if not all(os.access(place, os.W_OK) for place in (target.parent, target) if place.exists()):
        raise PermissionError(f"cannot write {path}: it or its folder is read-only")
    return target


def remove_abandoned_drafts(folder: Path) -> None:
    """A writer locks its draft, and the system frees the lock when the writer is killed."""
    for draft in folder.glob(_ANY_DRAFT):
        # The draft may be in use, gone already, or another user's.
        with suppress(OSError):
            if draft.is_file():
                with draft.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    draft.unlink()


def _locked_draft(folder: Path) -> tuple[Path, IO[bytes]]:
    while True:
        draft = folder / _DRAFT_NAME.format(uuid.uuid4().hex)
        file = draft.open("xb")
        with suppress(OSError):  # on a file system with no locks, nobody removes drafts either
            fcntl.flock(file, fcntl.LOCK_EX)
        if draft.exists():
            return draft, file
        file.close()  # another writer took it for abandoned, in the instant before the lock


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of ``path`` only once it is whole and on disk."""
    target = check_destination(path)
    remove_abandoned_drafts(target.parent)
    draft, file = _locked_draft(target.parent)
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
            draft.replace(target)  # before closing, which frees the lock
    finally:
        draft.unlink(missing_ok=True)
