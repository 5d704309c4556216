"""A file's text, and where the table is in it: the separator, any title, the header."""

import csv
import gzip
import io
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress, islice
from math import isnan
from pathlib import Path

import numpy as np

from discretemc.cli.messages import quoted
from discretemc.cli.spelling import Notation, as_word, is_gap, marks_of

Record = list[str]

BYTE_ORDER_MARK = "\ufeff"
# Ties go to the first: commas and spaces also occur within cells.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "::": "::", "|": "|", ",": "commas", " ": "spaces"}
_DOUBLE_COLON = "\x1f"  # parsers take one character
_SAMPLE_LINES = 300
_SAMPLE_CHARACTERS = 2**17
_PART_BYTES = 2**22
_MOST_TITLE_LINES = 50
_MOST_COLUMNS_JUDGED = 40
_WORKBOOKS = {".xls", ".xlsx", ".xlsm", ".ods", ".numbers", ".parquet", ".sav", ".dta"}


@dataclass(frozen=True)
class Source:
    """Delimited text as UTF-8, whose records start at byte ``start``, on line ``first_line``."""

    name: str
    content: bytes
    has_byte_order_mark: bool
    separator: str = ","
    is_padded: bool = False
    start: int = 0
    first_line: int = 1
    header: Record | None = None

    @property
    def delimiter(self) -> str:
        return _DOUBLE_COLON if self.separator == "::" else self.separator

    def stream(self) -> io.BytesIO:
        stream = io.BytesIO(self.content)
        stream.seek(self.start)
        return stream

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(self.stream(), "utf-8", newline="")

    def records(self) -> Iterator[tuple[int, Record]]:
        """Each record, blank ones too, with the number of its first line."""
        reader = csv.reader(
            self.lines(), delimiter=self.delimiter, skipinitialspace=self.is_padded, strict=True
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

    def sample(self) -> list[tuple[int, Record]]:
        """The first records that hold anything."""
        sample: list[tuple[int, Record]] = []
        size = 0
        for line, record in self.records():
            if "".join(record).strip():
                sample.append((line, record))
                size += sum(map(len, record)) + len(record)
            if len(sample) >= _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and len(sample) >= 8):
                break
        return sample

    def parts(self) -> Iterator[memoryview]:
        """Runs of whole records. With quotes, a line end may be within a cell, so there is one."""
        start, size = self.start, len(self.content)
        step = size if self.has_quotes() else _PART_BYTES
        while start < size:
            stop = self.content.find(b"\n", start + step) + 1 or size
            yield memoryview(self.content)[start:stop]
            start = stop

    def has_quotes(self) -> bool:
        return self.content.find(b'"', self.start) >= 0

    def count_separators(self) -> int:
        code = ord(self.delimiter)
        return sum(int(np.count_nonzero(np.asarray(part) == code)) for part in self.parts())

    def from_line(self, line: int) -> "Source":
        passed = sum(len(text.encode()) for text in islice(self.lines(), line - self.first_line))
        return replace(self, start=self.start + passed, first_line=line)


def span(record: Record) -> int:
    """The number of cells up to the last that holds anything."""
    return next((n for n in range(len(record), 0, -1) if record[n - 1].strip()), 0)


def load(path: str, encoding: str) -> Source:
    name, suffix = "standard input" if path == "-" else path, Path(path).suffix.lower()
    if suffix in _WORKBOOKS:
        raise ValueError(f"{name} is not a text file; save it as CSV first")
    data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        text = (gzip.decompress(data) if suffix == ".gz" else data).decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{name}, line {line}: this is not {encoding} text; save it as UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16"
        ) from None
    except (gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"{name} is not a whole gzip file: {error}") from None
    content = text.removeprefix(BYTE_ORDER_MARK).encode()
    if content.endswith((b"\n\n", b"\n\r\n")):
        content = content.rstrip(b"\r\n")
    if b"\n" not in content:
        content = content.replace(b"\r", b"\n")
    if (position := content.find(b"\0")) >= 0:  # pandas would cut the cell short there
        line = content.count(b"\n", 0, position) + 1
        raise ValueError(f"{name}, line {line}: there is a NUL character; is this a text file?")
    csv.field_size_limit(2**31 - 1)
    return Source(name, content, text.startswith(BYTE_ORDER_MARK))


def _agreement(lines: list[str], separator: str) -> float:
    """The share of lines that the separator cuts into the commonest number of cells."""
    if separator == "::":
        lines, separator = [line.replace("::", _DOUBLE_COLON) for line in lines], _DOUBLE_COLON
    widths = [
        len(record) for record in csv.reader(lines, delimiter=separator, skipinitialspace=True)
    ]
    return max(Counter(width for width in widths if width > 1).values(), default=0) / len(widths)


def _find_separator(lines: list[str]) -> str:
    present = [s for s in SEPARATORS if any(s in line for line in lines)]
    usual = [s for s in present if s != " " and 2 * sum(s in line for line in lines) >= len(lines)]
    return max(usual or present or [","], key=lambda separator: _agreement(lines, separator))


def _is_word(text: str) -> bool:
    return not is_gap(text) and not marks_of(text)


def _may_be_title(record: Record, width: int) -> bool:
    filled = [cell for cell in record if cell.strip()]
    if record[0].startswith("#") and span(record) < width:
        return True
    if len(filled) == width - 1 == len(record) - 1 and not record[0]:
        return False  # a header with a blank corner
    is_brief = len(filled) == 1 or (len(filled) == 2 and width > 3) or 2 * len(record) <= width
    return is_brief and _is_word(filled[0])


def _count_titles(records: list[Record]) -> int:
    """How many records above the header are a title, or details such as "Exported,Monday"."""
    width = Counter(map(len, records[-max(1, len(records) // 2) :])).most_common(1)[0][0]
    limit = min(len(records) - 1, _MOST_TITLE_LINES)
    position = next((n for n in range(limit + 1) if not _may_be_title(records[n], width)), 0)
    # Full-length records with little in them may be data, unless a header follows them.
    while position and len(records[position - 1]) >= width > 1:
        filled = [cell for cell in records[position] if cell.strip()]
        if 2 * len(filled) > span(records[position]) and _has_header(records[position:]):
            break
        position -= 1
    return position


def _numbers(texts: Iterable[str]) -> list[float]:
    """The numbers among the texts, roughly: the decimal mark is not known yet."""
    numbers = (Notation().read(text.replace(",", ".")) for text in texts)
    return [number for number in numbers if not isnan(number)]


def _numbers_name_columns(first: Record, below: list[list[str]], n_rows: int) -> bool | None:
    """Whether a first record of distinct whole numbers is film ids, years or positions."""
    numbers = _numbers(first)
    if len(numbers) < 2 or numbers != sorted(numbers):
        return False
    if not first[0].strip() and len(set(below[0])) == n_rows:
        return True
    values = _numbers(cell for cells in below[1:] for cell in cells)
    if not values:
        return False
    low, high = min(values), max(values)
    if len(values) >= 6 and 2 * sum(not low <= n <= high for n in numbers) > len(numbers):
        return True
    is_run = numbers[-1] - numbers[0] == len(numbers) - 1 > 1
    leading = _numbers(below[0] + below[1])
    if is_run and numbers[0] == 0 and (0 not in values + leading or any(n % 1 for n in leading)):
        return True
    return None if is_run or len(numbers) > 4 else False


def _has_header(records: list[Record]) -> bool | None:
    """Whether the first record names the columns; None if there is no telling."""
    first = records[0][:_MOST_COLUMNS_JUDGED]
    below = [
        [cell for record in records[1:100] for cell in record[col : col + 1] if not is_gap(cell)]
        for col in range(len(first))
    ]
    is_numeric = [2 * sum(bool(marks_of(cell)) for cell in cells) > len(cells) for cells in below]
    n_names = sum(map(_is_word, compress(first, is_numeric)))
    numbers = [cell.strip() for cell in first if marks_of(cell)]
    if n_names >= max(1, len(numbers)):
        return True
    if not numbers:
        recurs = (as_word(cell) in map(as_word, c) for cell, c in zip(first, below, strict=True))
        return not any(is_numeric[1:]) and not any(recurs)
    if any(map(is_gap, first[1 : span(first)])) or len(set(numbers)) < len(numbers):
        return False
    if n_names:
        return True
    n_rows = len(records[1:100])
    return all(map(str.isdecimal, numbers)) and _numbers_name_columns(first, below, n_rows)


def locate_table(
    source: Source, separator: str | None, skip: int | None, has_header: bool | None
) -> tuple[Source, int]:
    """The source at its first record of data, and the line on which the table starts."""
    source = source.from_line(1 + (skip or 0))
    n_lines = _SAMPLE_LINES if len(next(source.lines(), "")) < 2000 else 8
    lines = list(islice(filter(str.strip, source.lines()), n_lines))
    separator = separator or _find_separator(lines or [" "])
    is_padded = separator == " " or any(
        line.count(separator) == line.count(f"{separator} ") > 0 for line in lines[:1] + lines[-1:]
    )
    if separator == "::":
        content = source.content[source.start :].replace(b"::", _DOUBLE_COLON.encode())
        source = replace(source, content=content, start=0)
    source = replace(source, separator=separator, is_padded=is_padded)
    sample = source.sample()
    if not sample:
        raise ValueError(f"{source.name} is empty")
    if skip is None:
        sample = sample[_count_titles([record for _, record in sample]) :]
    top, first = sample[0]
    if has_header is None:
        has_header = _has_header([record for _, record in sample])
    if has_header is None:
        raise ValueError(
            f"{source.name}, line {top}: {quoted(' '.join(first))} may be data or the names of "
            "the columns; say which with --no-header or --header"
        )
    source = source.from_line(top)
    if not has_header:
        return source, top
    if len(sample) == 1:
        raise ValueError(f"{source.name} has a header but no data")
    return replace(source.from_line(sample[1][0]), header=first), top
