"""The tables of a multiple imputation in one sheet, as mice's ``as.mids`` reads them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from discretemc.cli.decimals import PlainTable, replaced
from discretemc.cli.layouts.table import Fills
from discretemc.cli.sheet import Sheet
from discretemc.filling.multiple import LONG_KEYS

_KEYS_WITHOUT_DOTS = ("imp_", "id_")  # SPSS and Stata allow no dot at the start of a name


def _with_gaps(sheet: Sheet, fills: Fills, mark: str | None) -> pd.DataFrame:
    columns = {}
    for col, (rows, _) in fills.items():
        is_gap = np.zeros(len(sheet.cells), bool)
        is_gap[rows] = True
        columns[col] = sheet.cells[col].mask(is_gap, mark).array
    return replaced(sheet.cells, columns)


def stacked(
    plain: PlainTable, draws: list[Fills], output: str | None
) -> tuple[Sheet, list[pd.DataFrame]]:
    """The header and the blocks of rows: the original, and then each draw."""
    sheet, suffix = plain.sheet, Path(output or "").suffix.lower()
    names = _KEYS_WITHOUT_DOTS if suffix in (".sav", ".dta") else LONG_KEYS
    if taken := [key for key in names if key in sheet.keys]:
        raise ValueError(f"{sheet.name} already has a column {taken[0]}")
    mark = None
    if sheet.kind == "text":  # R takes a blank among the words of a text file for a word
        mark = "" if suffix in (".xlsx", ".parquet", ".sav", ".dta") else "NA"
    tables, blocks = [_with_gaps(sheet, draws[0], mark), *map(plain.with_fills, draws)], []
    for number, cells in enumerate(tables):
        keys = pd.DataFrame({0: number, 1: np.arange(1, len(cells) + 1)})
        keys = keys.astype(str) if sheet.kind == "text" else keys
        blocks.append(pd.concat([keys, cells.reset_index(drop=True)], axis=1, ignore_index=True))
    return replace(sheet, header=[[*names, *sheet.keys]], cells=blocks[0]), blocks
