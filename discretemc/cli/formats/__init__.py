"""The kinds of file, told by their names. Each has a reader that gives a sheet, and a writer."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import IO

import pandas as pd

from discretemc._utils.files import check_destination, replacing
from discretemc.cli.formats import delimited, typed
from discretemc.cli.sheet import Sheet


@dataclass(frozen=True)
class Format:
    read: Callable[[str, Namespace], Sheet]
    write: Callable[[IO[bytes], Sheet, Iterable[pd.DataFrame], Namespace], None]
    package: str | None = None
    extra: str | None = None


_TEXT = Format(delimited.read, delimited.write)
_LABELLED = Format(typed.read_labelled, typed.write_labelled, "pyreadstat", "stats-files")
_FORMATS = {
    ".xlsx": Format(typed.read_workbook, typed.write_workbook, "openpyxl", "excel"),
    ".parquet": Format(typed.read_parquet, typed.write_parquet, "pyarrow", "parquet"),
    ".sav": _LABELLED,
    ".dta": _LABELLED,
}
_UNSUPPORTED = {".xls", ".xlsm", ".ods", ".numbers"}


def _format_of(path: str) -> Format:
    suffix = Path(path).suffix.lower()
    if suffix in _UNSUPPORTED:
        raise ValueError(f"{path}: {suffix} files are not supported; use .xlsx or .csv")
    found = _FORMATS.get(suffix, _TEXT)
    if found.package and not find_spec(found.package):
        raise ImportError(
            f"{suffix} files need the package {found.package} (the extra {found.extra!r}): "
            f"pip install {found.package}"
        )
    return found


def read_sheet(path: str, options: Namespace) -> Sheet:
    found = _format_of(path)
    try:
        return found.read(path, options)
    except Exception as error:
        # Each package has errors of its own for a damaged file, and few name the file.
        if found is _TEXT or path in str(error):
            raise
        raise ValueError(f"{path} cannot be read as {Path(path).suffix}: {error}") from error


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def check_output(output: str | None, inputs: list[str], may_overwrite: bool) -> None:
    """Refuse a bad destination before any work is done."""
    if output is None or output == "-" or _is_device(path := Path(output)):
        return
    check_destination(path)
    _format_of(output)
    for name in inputs:
        read = Path("/dev/stdin" if name == "-" else name)
        if not (path.exists() and read.exists() and path.samefile(read)):
            continue
        if name.lower().endswith(".xlsx"):
            raise ValueError(
                f"{output} is an input, and would lose its formulas, styles and other sheets; "
                "name another file"
            )
        if not may_overwrite:
            raise ValueError(f"{output} is an input; name another file, or give --overwrite")


def write_sheet(sheet: Sheet, blocks: Iterable[pd.DataFrame], options: Namespace) -> None:
    """Write the sheet's header and the blocks of rows. A file appears only once it is whole."""
    if options.output in (None, "-"):
        _TEXT.write(sys.stdout.buffer, sheet, blocks, options)
        sys.stdout.flush()
        return
    path = Path(options.output)
    with path.open("wb") if _is_device(path) else replacing(path) as file:
        _format_of(options.output).write(file, sheet, blocks, options)
