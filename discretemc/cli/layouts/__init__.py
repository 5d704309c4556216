"""How a sheet holds its matrix: as a wide table, or as a long list of cells."""

from argparse import Namespace

import numpy as np

from discretemc.cli.declarations import Columns
from discretemc.cli.formats import read_sheet
from discretemc.cli.layouts.common import Layout
from discretemc.cli.layouts.detection import long_columns
from discretemc.cli.layouts.edges import Edges, is_edge_list
from discretemc.cli.layouts.long import Long
from discretemc.cli.layouts.wide import Wide
from discretemc.cli.messages import listed, quoted, say
from discretemc.cli.sheet import Sheet
from discretemc.cli.spelling import as_text
from discretemc.tables.spelling import as_word

_TOTALS = ("total", "totals", "grand total", "grand totals", "sum", "mean", "average")


def _refuse_totals(sheet: Sheet) -> None:
    last = list(map(as_text, sheet.cells.iloc[-1]))
    col = int(np.argmax([bool(text) for text in last]))
    is_named_total = as_word(last[col]).removesuffix(":") in _TOTALS
    if is_named_total and sheet.cells[col].eq(last[col]).sum() == 1:
        raise ValueError(
            f"{sheet.place(len(sheet.cells) - 1, col)}: {quoted(last[col])} looks like a summary "
            "of the rows above; remove the line, or move it up if it is an ordinary row"
        )


def read_file(options: Namespace) -> Layout:
    """Read the file that the options name, and say how it was read."""
    sheet = read_sheet(options.file, options)
    _refuse_totals(sheet)
    columns = None
    if options.columns:
        names = Columns(sheet.name, sheet.keys).find_all(options.columns)
        columns = [sheet.keys.index(name) for name in names]
        if len(columns) != 3 or len(set(columns)) != 3:
            raise ValueError("--columns takes three different columns: the two ids and the value")
    elif options.layout != "wide":
        is_told = options.layout == "long" or options.directed is not None
        columns = long_columns(sheet, is_told)
    layout: Layout
    if not columns:
        layout = Wide(sheet, options)
    elif is_edge_list(sheet, columns, options):
        layout = Edges(sheet, columns, options)
    else:
        layout = Long(sheet, columns, options)

    remarks = list(sheet.remarks)
    if "," in layout.plain.marks.values():
        remarks.append("decimal commas")
    if any(options.missing):
        remarks.append(f"{listed(options.missing)} read as missing")
    say(f"Read {sheet.name}: {', '.join(remarks)}.")
    for sentence in layout.describe():
        say(sentence)
    return layout
