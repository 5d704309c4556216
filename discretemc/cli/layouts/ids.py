"""The two columns of ids in a long file, or in a file of the cells to fill."""

from argparse import Namespace
from dataclasses import dataclass

import numpy as np
import pandas as pd

from discretemc._utils.arrays import Integers, first_positions
from discretemc.cli.formats import read_sheet
from discretemc.cli.layouts.detection import COL_NAME, ROW_NAME
from discretemc.cli.messages import quoted
from discretemc.cli.sheet import Sheet
from discretemc.cli.spelling import as_id, as_text
from discretemc.tables.spelling import as_word


@dataclass(frozen=True)
class Ids:
    """Each line's id, as a code into ``names``, which are in the order of their first lines."""

    col: int
    codes: Integers
    names: pd.Index
    cells: pd.Series
    """Each name as its first line has it."""

    @classmethod
    def read(cls, sheet: Sheet, col: int, case: str | None) -> Ids:
        codes, texts = sheet.distinct(col)
        texts = list(map(as_id, texts))
        of_text, names = pd.factorize(pd.Index(map(as_word, texts) if case == "ignore" else texts))
        if len(names) < len(texts):
            codes = of_text[codes]
        first_lines = first_positions(codes)
        if "" in names:
            line = int(np.argmax(codes == names.get_loc("")))
            raise ValueError(f"{sheet.place(line, col)}: the id is blank")
        folded = pd.Index([name.lower() if name.isascii() else as_word(name) for name in names])
        if case is None and not folded.is_unique:
            twin = int(np.argmax(folded.duplicated()))
            line = int(first_lines[twin])
            one, other = map(quoted, names[folded == folded[twin]][:2])
            raise ValueError(
                f"{sheet.place(line, col)}: {one} and {other} differ only in letter "
                "case; give --case ignore if they are one id, or --case keep"
            )
        return cls(col, codes, names, sheet.cells[col].iloc[first_lines])


def read_pairs(names: list[str], options: Namespace) -> tuple[Ids, Ids]:
    """The cells that ``--cells`` lists. A header, if any, has the names of the data's ids."""

    def read(n_header_rows: int) -> Sheet:
        own = {"header_rows": n_header_rows, "skip": 0, "separator": None, "sheet": None}
        sheet = read_sheet(options.cells, Namespace(**vars(options) | own))
        return sheet.without(sheet.empty_rows)

    sheet, names = read(0), list(map(as_word, names))
    first = [as_word(as_text(cell)) for cell in (sheet.header or sheet.cells.head(1).values)[0]]
    is_named = all(name and name in first for name in names)
    if is_named or (ROW_NAME.fullmatch(first[0]) and COL_NAME.fullmatch(first[1])):
        sheet = read(1)
    cols = map(first.index, names) if is_named else (0, 1)
    row_ids, col_ids = (Ids.read(sheet, col, options.case or "keep") for col in cols)
    return row_ids, col_ids
