"""Which of a file's first records are a title, which are the header, and which are data."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from itertools import compress

from discretemc.cli.messages import counted, quoted
from discretemc.cli.spelling import is_number, plain_number
from discretemc.tables.spelling import as_word, is_gap

Record = list[str]

SAMPLE_RECORDS = 300
_MOST_TITLES = 50
_MOST_HEADER_ROWS = 4
_MOST_COLUMNS_JUDGED = 40


def span(record: Record) -> int:
    """The number of cells up to the last that holds anything."""
    return next((n for n in range(len(record), 0, -1) if record[n - 1].strip()), 0)


def _is_word(text: str) -> bool:
    return not is_gap(text) and not is_number(text)


def _is_numeric(cells: list[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > len(cells)


def _columns_below(records: list[Record]) -> list[list[str]]:
    """For each cell of the first record, the cells under it that are no gaps."""
    return [
        [cell for record in records[1:100] for cell in record[col : col + 1] if not is_gap(cell)]
        for col in range(min(len(records[0]), _MOST_COLUMNS_JUDGED))
    ]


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
    limit = min(len(records) - 1, _MOST_TITLES)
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
    plain = (plain_number(text, ".") or plain_number(text, ",") for text in texts)
    return [float(text) for text in plain if text]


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
    first, below = records[0][:_MOST_COLUMNS_JUDGED], _columns_below(records)
    is_numeric = list(map(_is_numeric, below))
    n_names = sum(map(_is_word, compress(first, is_numeric)))
    numbers = [cell.strip() for cell in first if is_number(cell)]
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


def _continues_header(records: list[Record]) -> bool:
    """Whether the first record is wording or units: words unlike the answers under them."""
    judged = [
        (cell, cells)
        for cell, cells in zip(records[0], _columns_below(records), strict=False)
        if len(cells) >= 3 and (_is_numeric(cells) or 2 * len(set(cells)) <= len(cells))
    ]
    if any(is_number(cell) or cell in cells for cell, cells in judged):
        return False
    words = [cell for cell, _ in judged if _is_word(cell) and any(map(str.isalpha, cell))]
    # One word all along a row, such as Refused, is somebody's answer.
    return len(set(words)) >= 2 and 2 * len(words) >= len(judged)


def find_header(
    name: str, sample: list[tuple[int, Record]], options: Namespace
) -> tuple[list[Record], int, list[str]]:
    """The header's rows, the line on which the data start, and remarks on both.

    ``sample`` has the first records that hold anything, each with the number of its line.
    """
    if not sample:
        raise ValueError(f"{name} is empty")
    if options.skip is None:
        sample = sample[_count_titles([record for _, record in sample]) :]
    top, records = sample[0][0], [record for _, record in sample]
    n_rows = options.header_rows
    if n_rows is None:
        has_header = _has_header(records) if options.header is None else options.header
        if has_header is None:
            raise ValueError(
                f"{name}, line {top}: {quoted(' '.join(records[0]))} may be data or the names "
                "of the columns; say which with --no-header or --header"
            )
        n_rows = int(has_header)
        most = min(_MOST_HEADER_ROWS, len(records))
        while 0 < n_rows < most and _continues_header(records[n_rows:]):
            n_rows += 1
    if n_rows >= len(records):
        raise ValueError(f"{name} has a header but no data")
    remarks = [f"header on line {top}" if n_rows else "no header"]
    if n_rows > 1:
        remarks = [f"a header of {n_rows} rows from line {top}"]
    if top > 1:
        remarks.append(f"{counted(top - 1, 'line')} above it left out")
    return records[:n_rows], sample[n_rows][0], remarks
