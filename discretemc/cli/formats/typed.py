"""Read and write the formats whose cells have types: Excel, Parquet, SPSS and Stata."""

import tempfile
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import pandas as pd
lazy import pyarrow.parquet
lazy import pyreadstat

from discretemc.cli.decimals import plain_table, replaced
from discretemc.cli.declarations import Columns, codes_by_column
from discretemc.cli.formats.headers import SAMPLE_RECORDS, find_header, span
from discretemc.cli.messages import listed, quoted
from discretemc.cli.sheet import Sheet
from discretemc.cli.spelling import as_stored, as_text
from discretemc.tables.spelling import NON_ANSWERS, as_word, is_gap

_MOST_WORKBOOK_ROWS = 2**20


def _numbered(frame: pd.DataFrame) -> tuple[list[list[str]], pd.DataFrame]:
    return [list(map(str, frame.columns))], frame.set_axis(range(frame.shape[1]), axis=1)


def _stored(sheet: Sheet, blocks: Iterable[pd.DataFrame], options: Namespace) -> pd.DataFrame:
    """The output's cells, with a text file's columns of numbers as numbers."""
    cells = pd.concat(blocks, ignore_index=True)
    if sheet.kind != "text":
        return cells
    cols = list(cells.columns)
    whole = Sheet(options.output, "text", sheet.header, cells, may_group_digits=True)
    plain = plain_table(whole, cols, options.decimal).frame
    columns = {}
    for col, key in zip(cols, plain.columns, strict=True):
        stored = [as_stored(text) for text in plain[key]]
        is_numeric = all(is_gap(cell) for cell in stored if isinstance(cell, str))
        columns[col] = pd.Series(stored if is_numeric else cells[col], dtype=object)
    return replaced(cells, columns)


def _typed(sheet: Sheet, blocks: Iterable[pd.DataFrame], options: Namespace) -> pd.DataFrame:
    """The output with names, and one type to a column: text, if its cells have several."""
    cells = _stored(sheet, blocks, options)
    if sheet.kind != "typed":
        cells = cells.mask(cells == "", None).infer_objects()
        for col in cells.select_dtypes(object, exclude="string"):
            cells[col] = cells[col].map(as_text, na_action="ignore")
    cells = cells.set_axis(sheet.keys, axis=1)
    if not options.output.lower().endswith(".dta"):  # only Stata has gaps such as .a among numbers
        for name, letters in getattr(sheet.dialect, "missing_user_values", {}).items():
            if name in cells:
                cells[name] = cells[name].mask(cells[name].isin(letters)).infer_objects()
    return cells


def read_workbook(path: str, options: Namespace) -> Sheet:
    with pd.ExcelFile(path, engine="openpyxl") as book:
        titles = book.sheet_names
        shown = [page.title for page in book.book if page.sheet_state == "visible"]
        title = options.sheet or shown[0]
        if title not in titles:
            known = listed(list(map(quoted, titles)))
            raise ValueError(f"{path} has no sheet {title!r}, only {known}")
        cells = pd.read_excel(book, title, header=None, dtype=object, na_filter=False)
    cells = cells.iloc[options.skip or 0 :]
    cells = cells.loc[:, (cells != "").any().cummax()]  # a table need not start in column A
    top = cells.head(SAMPLE_RECORDS).itertuples()
    records = ((index + 1, list(map(as_text, row))) for index, *row in top)
    header, first_line, remarks = find_header(path, [r for r in records if span(r[1])], options)
    others = f" of {len(titles)} (--sheet picks another)" if len(titles) > 1 else ""
    remarks.insert(0, f"sheet {quoted(title)}{others}")
    cells = _numbered(cells.loc[first_line - 1 :])[1]
    sheet = Sheet(path, "workbook", header, cells, remarks=remarks, dialect=title)
    return replace(sheet, may_group_digits=True).trimmed()


def write_workbook(
    file: IO[bytes], sheet: Sheet, blocks: Iterable[pd.DataFrame], options: Namespace
) -> None:
    cells = _stored(sheet, blocks, options).astype(object)
    if len(cells) + len(sheet.header) > _MOST_WORKBOOK_ROWS:
        raise ValueError(f"{len(cells):,} rows are too many for a workbook; write CSV or Parquet")
    cells = pd.concat([pd.DataFrame(sheet.header, dtype=object), cells])
    title = sheet.dialect if sheet.kind == "workbook" else "Sheet1"
    with pd.ExcelWriter(file, engine="openpyxl") as writer:
        cells.to_excel(writer, sheet_name=title, header=False, index=False)
        for row in writer.sheets[title]:
            for cell in row:
                if cell.value == "":
                    cell.value = None
                elif isinstance(cell.value, str):  # openpyxl takes "=A1" for a formula
                    cell.data_type = "s"


def read_parquet(path: str, options: Namespace) -> Sheet:
    table = pyarrow.parquet.read_table(path)
    # Arrow's own types keep whole numbers with gaps whole; categories become pandas' own.
    frame = table.to_pandas(
        ignore_metadata=True,
        types_mapper=lambda own: None if pyarrow.types.is_dictionary(own) else pd.ArrowDtype(own),
    )
    return Sheet(path, "typed", *_numbered(frame), remarks=["Parquet"], dialect=table.schema)


def write_parquet(
    file: IO[bytes], sheet: Sheet, blocks: Iterable[pd.DataFrame], options: Namespace
) -> None:
    table = pyarrow.Table.from_pandas(_typed(sheet, blocks, options), preserve_index=False)
    if isinstance(sheet.dialect, pyarrow.Schema) and sheet.dialect.types == table.schema.types:
        table = table.replace_schema_metadata(sheet.dialect.metadata)
    pyarrow.parquet.write_table(table, file)


def _meaning(cells: pd.Series, about: Any, told: list[str]) -> pd.Series:
    """A column with its declared missing values blank, and codes for "Don't know" in words."""
    is_missing = cells.isin(about.missing_user_values.get(cells.name, []))
    for ends in about.missing_ranges.get(cells.name, []):
        is_missing |= cells.between(ends["lo"], ends["hi"])
    non_answers = {
        code: label
        for code, label in about.variable_value_labels.get(cells.name, {}).items()
        if as_word(label) in NON_ANSWERS and as_text(code) not in told
    }
    if is_missing.any():
        cells = cells.mask(is_missing).infer_objects()
    return cells.astype(object).replace(non_answers) if cells.isin(non_answers).any() else cells


def read_labelled(path: str, options: Namespace) -> Sheet:
    """SPSS or Stata. The cells are the codes, not their labels."""
    is_spss = path.lower().endswith(".sav")
    read: Any = pyreadstat.read_sav if is_spss else pyreadstat.read_dta
    frame, about = read(path, user_missing=True)
    # Options of a long file may name column ids, which are not known yet.
    columns = Columns(path, frame.columns)
    own = [text for text in options.missing if "=" not in text or columns.get(text.split("=")[0])]
    told = codes_by_column(own, columns)
    meanings = {}
    for col, (name, cells) in enumerate(frame.items()):
        meaning = _meaning(cells, about, told.get(name, []) + told.get(None, []))
        if meaning is not cells:
            meanings[col] = meaning
    remarks = ["SPSS" if is_spss else "Stata"]
    if about.missing_ranges or about.missing_user_values:
        remarks.append("the values that it declares missing read as gaps")
    return Sheet(
        path, "typed", *_numbered(frame), remarks=remarks, dialect=about, meanings=meanings
    )


def write_labelled(
    file: IO[bytes], sheet: Sheet, blocks: Iterable[pd.DataFrame], options: Namespace
) -> None:
    frame, about = _typed(sheet, blocks, options), sheet.dialect
    is_spss = options.output.lower().endswith(".sav")
    kept: dict[str, Any] = {}
    if isinstance(about, pyreadstat.metadata_container):
        names = ["variable_value_labels"]
        if is_spss == sheet.name.lower().endswith(".sav"):
            kept["variable_format"] = about.original_variable_types
            spss = ["missing_ranges", "variable_measure", "variable_display_width"]
            names += spss if is_spss else ["missing_user_values"]
        kept |= {name: getattr(about, name) for name in names}
        kept |= {
            "file_label": about.file_label or "",
            "column_labels": about.column_names_to_labels,
        }
        kept |= {"note": about.notes} if is_spss and about.notes else {}
    with tempfile.TemporaryDirectory() as folder:  # pyreadstat writes only to a path
        draft = Path(folder, "draft")
        (pyreadstat.write_sav if is_spss else pyreadstat.write_dta)(frame, draft, **kept)
        file.write(draft.read_bytes())
