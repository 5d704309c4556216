"""Read and write text files: CSV and its relatives."""

import codecs
import csv
import gzip
import io
import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from discretemc._utils.arrays import slices
from discretemc.cli.formats.headers import SAMPLE_RECORDS, Record, find_header, span
from discretemc.cli.messages import counted, quoted, say
from discretemc.cli.sheet import Sheet
from discretemc.cli.spelling import as_text, is_formula

_BYTE_ORDER_MARK = "\ufeff"
# Ties go to the first: commas and spaces also occur within cells.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "::": "::", "|": "|", ",": "commas", " ": "spaces"}
_DOUBLE_COLON = "\x1f"  # parsers take one character
_COMMENT = re.compile(r"[#%](\s|[#%]|$)")
_MAY_BE_FORMULA = re.compile(r"\0(?!-[\d.,]+(e-?\d+)?(\0|$))\s*[-=+@]")
_CELLS_AT_ONCE, _FEWEST_ROWS = 2**14, 32


@dataclass(frozen=True)
class Dialect:
    separator: str = ","
    is_padded: bool = False
    has_byte_order_mark: bool = False

    @property
    def delimiter(self) -> str:
        return _DOUBLE_COLON if self.separator == "::" else self.separator


@dataclass(frozen=True)
class _Text:
    """A file's content as UTF-8, from ``first_line`` on."""

    name: str
    content: bytes
    dialect: Dialect
    first_line: int = 1

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self.content), "utf-8", newline="")

    def records(self) -> Iterator[tuple[int, Record]]:
        """Each record, blank ones too, with the number of its first line."""
        delimiter, is_padded = self.dialect.delimiter, self.dialect.is_padded
        reader = csv.reader(
            self.lines(), delimiter=delimiter, skipinitialspace=is_padded, strict=True
        )
        line = self.first_line
        try:
            for record in reader:
                yield line, record
                line = self.first_line + reader.line_num
        except csv.Error:
            raise ValueError(
                f"{self.name}, line {line}: a quote is not closed at the end of its cell"
            ) from None

    def line_of(self, record: int) -> int:
        return next(islice(self.records(), record, None))[0]

    def from_line(self, line: int) -> _Text:
        passed = sum(len(text.encode()) for text in islice(self.lines(), line - self.first_line))
        return replace(self, content=self.content[passed:], first_line=line)


def _load(path: str, encoding: str) -> _Text:
    name = "standard input" if path == "-" else path
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        text = (gzip.decompress(data) if path.lower().endswith(".gz") else data).decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{name}, line {line}: this is not {encoding} text; save it as UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16"
        ) from None
    except (gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"{name} is not a whole gzip file: {error}") from None
    if (position := text.find("\0")) >= 0:  # pandas would cut the cell short there
        line = text.count("\n", 0, position) + 1
        raise ValueError(f"{name}, line {line}: there is a NUL character; is this a text file?")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    dialect = Dialect(has_byte_order_mark=text.startswith(_BYTE_ORDER_MARK))
    return _Text(name, text.removeprefix(_BYTE_ORDER_MARK).rstrip("\r\n").encode(), dialect)


def _widths(lines: list[str], separator: str) -> list[int]:
    delimiter = Dialect(separator).delimiter
    lines = [line.replace(separator, delimiter) for line in lines]
    return list(map(len, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))


def _find_separator(lines: list[str]) -> str:
    def agreement(separator: str) -> float:
        widths = _widths(lines, separator)
        return max(Counter(n for n in widths if n > 1).values(), default=0) / len(widths)

    present = [s for s in _SEPARATORS if any(s in line for line in lines)]
    usual = [s for s in present if s != " " and 2 * sum(s in line for line in lines) >= len(lines)]
    return max(usual or present or [","], key=agreement)


def _is_heading(comments: list[str], below: str, separator: str) -> bool:
    """Whether the last of the comments is a header after all, such as "# of children,age"."""
    if separator == " " or (separator == "\t" and len(comments) > 1):
        return False
    return _widths(comments[-1:], separator) == _widths([below], separator)


def _with_dialect(text: _Text, options: Namespace) -> tuple[_Text, int]:
    """The text past any comments, with its separator known, and how many records to sample."""
    comments = list(takewhile(_COMMENT.match, text.lines())) if options.skip is None else []
    body = text.from_line(text.first_line + len(comments))
    n_sampled = SAMPLE_RECORDS if len(next(body.lines(), "")) < 2000 else 30
    lines = list(islice(filter(str.strip, body.lines()), n_sampled)) or [" "]
    separator = options.separator or _find_separator(lines)
    if comments and _is_heading(comments, lines[0], separator):
        body = text.from_line(body.first_line - 1)
    is_padded = separator == " " or any(
        line.count(separator) == line.count(f"{separator} ") > 0 for line in (lines[0], lines[-1])
    )
    dialect = replace(text.dialect, separator=separator, is_padded=is_padded)
    if separator == "::":
        body = replace(body, content=body.content.replace(b"::", _DOUBLE_COLON.encode()))
    return replace(body, dialect=dialect), n_sampled


def _check_lengths(text: _Text, fewest: int, most: int) -> list[int]:
    """Refuse a record that does not fit the table, and give the positions of the blank lines."""
    blank = []
    for position, (line, record) in enumerate(text.records()):
        if fewest <= len(record) <= most:
            continue
        if span(record) and (len(record) < fewest or span(record) > most):
            raise ValueError(
                f"{text.name}, line {line}: the table has {counted(most, 'column')}, but this "
                f"line, which starts with {quoted(record[0])}, has {len(record)}"
            )
        if len(record) < 2:
            blank.append(position)
    return blank


def _is_regular(text: _Text, width: int) -> bool:
    """A quick test that every line has that many cells, from its separators and quotes alone."""
    delimiter = text.dialect.delimiter.encode()
    skeleton = text.content.translate(None, bytes(set(range(256)) - set(delimiter + b'"\n')))
    regular = (delimiter * (width - 1) + b"\n") * (skeleton.count(b"\n") + 1)
    return skeleton.replace(b'""', b"") + b"\n" == regular and not text.dialect.is_padded


def _read_cells(text: _Text, fewest: int, width: int) -> pd.DataFrame:
    # pandas pads a short line and cuts a long one in silence.
    blank = [] if _is_regular(text, width) else _check_lengths(text, fewest, width)
    cells = pd.read_csv(
        io.BytesIO(text.content),
        sep=text.dialect.delimiter,
        names=range(width),
        usecols=range(width),
        index_col=False,
        dtype=object,
        na_filter=False,
        skipinitialspace=text.dialect.is_padded,
        skip_blank_lines=False,
        low_memory=False,
    )
    return cells.drop(blank, errors="ignore") if blank else cells


def _may_group_digits(text: _Text) -> bool:
    """Whether a cell can hold a comma, a space or an apostrophe, of any kind."""
    marks = {b'"', b",", b" ", b"'"} - {text.dialect.delimiter.encode()}
    return not text.content.isascii() or any(mark in text.content for mark in marks)


def read(path: str, options: Namespace) -> Sheet:
    csv.field_size_limit(2**31 - 1)
    text = _load(path, options.encoding).from_line(1 + (options.skip or 0))
    comments = tuple(takewhile(_COMMENT.match, text.lines()))
    text, n_sampled = _with_dialect(text, options)
    sample = list(islice((item for item in text.records() if span(item[1])), n_sampled))
    header, first_line, remarks = find_header(text.name, sample, options)
    text = text.from_line(first_line)
    first = header[0] if header else next(text.records())[1]
    if len(first) < 2 and all(len(record) < 2 for _, record in sample):
        raise ValueError(
            f"{text.name} has only one column, and a gap is filled from the other columns; "
            "if it has more, name their separator with --separator"
        )
    fewest = max(map(span, header)) if header else len(first)
    longest = max(len(record) for line, record in sample if line >= first_line)
    width = max(fewest, min(len(first), longest))
    header = [(row + [""] * width)[:width] for row in header]
    separator = text.dialect.separator
    remarks.insert(0, f"separated by {_SEPARATORS.get(separator, repr(separator))}")
    cells = _read_cells(text, fewest, width)
    sheet = Sheet(text.name, "text", header, cells, text.line_of, remarks, text.dialect)
    return replace(sheet, may_group_digits=_may_group_digits(text), comments=comments).trimmed()


def _output_separator(dialect: Dialect, name: str) -> str:
    """CSV has commas, or semicolons where the input had them. Other files keep the input's."""
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix == ".csv":
        return ";" if dialect.separator == ";" else ","
    return "\t" if suffix == ".tsv" else dialect.separator


def _quoted(columns: list[list[str]], separator: str) -> list[list[str]]:
    special = re.compile(f'["\r\n{re.escape(separator[0])}]' + ("|^$" if separator == " " else ""))
    return [
        ['"' + cell.replace('"', '""') + '"' if special.search(cell) else cell for cell in cells]
        for cells in columns
    ]


def _lines(columns: list[list[str]], separator: str) -> str:
    parts = (["", separator] * (len(columns) - 1) + ["", "\n"]) * len(columns[0])
    for col, cells in enumerate(columns):
        parts[2 * col :: 2 * len(columns)] = cells
    return "".join(parts)


def _in_pieces(blocks: Iterable[pd.DataFrame]) -> Iterator[list[list[Any]]]:
    """The columns of a few rows at a time."""
    for block in blocks:
        columns = [column.to_numpy(object) for _, column in block.items()]
        for rows in slices(len(block), max(_FEWEST_ROWS, _CELLS_AT_ONCE // len(columns))):
            yield [column[rows].tolist() for column in columns]


def write(
    file: IO[bytes], sheet: Sheet, blocks: Iterable[pd.DataFrame], options: Namespace
) -> None:
    is_text = sheet.kind == "text"
    dialect = sheet.dialect if is_text else Dialect()
    to_file = options.output not in (None, "-")
    name = options.output.lower() if to_file else "out.csv"
    separator = _output_separator(dialect, name)
    encode = codecs.getincrementalencoder(options.encoding if to_file else "utf-8")().encode
    header = [np.array(sheet.header, object).T.tolist()] if sheet.header else []
    has_guarded = False
    stream: Any
    compressing = gzip.GzipFile("", "wb", 6, file, mtime=0) if name.endswith(".gz") else None
    with compressing or nullcontext(file) as stream:
        if to_file and dialect.has_byte_order_mark:  # without it, Excel garbles accents
            stream.write(encode(_BYTE_ORDER_MARK))
        for piece in chain(header, _in_pieces(blocks)):
            columns = piece if is_text else [list(map(as_text, cells)) for cells in piece]
            text = _lines(columns, separator)
            # One look at the whole text nearly always saves a look at each cell.
            has_signs = not options.verbatim and any(sign in text for sign in "-=+@")
            if has_signs and _MAY_BE_FORMULA.search("\0".join(chain([""], *columns))):
                safe = [[f"'{c}" if is_formula(c) else c for c in cells] for cells in columns]
                has_guarded |= safe != columns
                columns, text = safe, _lines(safe, separator)
            n_ends = text.count("\n") + text.count(separator[0]) / len(separator)
            if n_ends != sum(map(len, piece)) or '"' in text or "\r" in text or separator == " ":
                text = _lines(_quoted(columns, separator), separator)
            stream.write(encode(text))
    if has_guarded:
        say("Put ' before text that a spreadsheet would run as a formula; --verbatim does not.")
