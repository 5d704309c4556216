"""The MovieLens ratings (GroupLens; Harper and Konstan 2015), which may not be redistributed."""

import hashlib
import io
import os
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.request import urlopen
from zipfile import ZipFile

import pandas as pd

from discretemc._utils.files import replacing
from discretemc._utils.params import check_choice
from discretemc.data.observations import Observations

GROUPLENS = "https://files.grouplens.org/datasets/movielens"


class Release(NamedTuple):
    ratings: str
    md5: str


RELEASES = {
    "100k": Release("ml-100k/u.data", "0e33842e24a9c977be4e0107933c0723"),
    "1m": Release("ml-1m/ratings.dat", "c4d9eecfca2ab87c1945afe126590906"),
    "10m": Release("ml-10M100K/ratings.dat", "ce571fd55effeba0271552578f2648bd"),
    "20m": Release("ml-20m/ratings.csv", "cd245b17a1ae2cc31bb14903e1204af3"),
}

# Splitting "::" at single colons leaves empty fields, but keeps pandas' fast parser.
_LAYOUTS: dict[str, dict[str, Any]] = {
    "u.data": {"sep": "\t", "header": None, "usecols": [0, 1, 2]},
    "ratings.dat": {"sep": ":", "header": None, "usecols": [0, 2, 4]},
    "ratings.csv": {"usecols": [0, 1, 2]},
}


def _read(source: Path | IO[bytes], name: str) -> Observations:
    try:
        frame = pd.read_csv(source, **_LAYOUTS[Path(name).name])
        return Observations.from_frame(frame, *frame.columns)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name} is not a MovieLens ratings file: {error}") from error


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def _archive(name: str, cache: Path, source: str) -> bytes:
    path, expected = cache / f"ml-{name}.zip", RELEASES[name].md5
    if path.exists() and _md5(content := path.read_bytes()) == expected:
        return content
    url = f"{source.rstrip('/')}/{path.name}"
    try:
        with urlopen(url, timeout=60) as response:
            content = response.read()
    except OSError as error:
        raise OSError(
            f"cannot download {url} ({error}); unpack it yourself and pass folder="
        ) from error
    if _md5(content) != expected:
        raise OSError(f"{url} has the checksum {_md5(content)}, not {expected}; it was not kept")
    cache.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)
    return content


def load_movielens(
    name: str = "100k",
    *,
    folder: str | os.PathLike[str] | None = None,
    cache: str | os.PathLike[str] | None = None,
    source: str = GROUPLENS,
) -> Observations:
    """MovieLens ratings, with users as rows and films as columns.

    Parameters
    ----------
    name : "100k", "1m", "10m" or "20m"
        The release to download.
    folder : path, optional
        Read this unpacked release, of any size, and download nothing.
    cache : path, optional
        Where downloads are kept; by default ``discretemc`` in ``$XDG_CACHE_HOME`` or ``~/.cache``.
    source : str
        The address of the archives. Each is checked against the checksum that GroupLens publishes.
    """
    if folder is not None:
        for path in (Path(folder, file) for file in _LAYOUTS):
            if path.exists():
                return _read(path, str(path))
        raise FileNotFoundError(f"{folder} has none of {', '.join(_LAYOUTS)}")
    check_choice("name", name, RELEASES)
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "discretemc"
    with ZipFile(io.BytesIO(_archive(name, Path(cache or home), source))) as archive:
        return _read(archive.open(RELEASES[name].ratings), RELEASES[name].ratings)
