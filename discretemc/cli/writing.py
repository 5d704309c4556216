"""Write cells as CSV, to a file that appears only when it is whole, or to standard output."""

import codecs
import gzip
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from discretemc._utils.arrays import Codes, Floats, Integers
from discretemc.cli.sheet import Sheet
from discretemc.cli.source import BYTE_ORDER_MARK, Source
from discretemc.cli.spelling import Texts, is_formula
from discretemc.cli.values import Values
from discretemc.core.archive import check_destination, replacing

Fills = dict[int, tuple[Integers, Floats]]
"""For each column of a sheet, the rows to fill and their values."""

_CELLS_AT_ONCE = 2**16


class Writer:
    """Quotes each distinct text once, where a CSV writer would look at every cell."""

    def __init__(self, stream: Any, encoding: str, separator: str, guards_formulas: bool) -> None:
        self.stream, self.encoder = stream, codecs.getincrementalencoder(encoding)()
        self.separator, self.guards_formulas = separator, guards_formulas
        self.has_guarded = False
        self._needs_quotes = re.compile(f'["\r\n{re.escape(separator[0])}]').search
        self._may_be_formula = re.compile(r"\0(?!-[\d.,]+(e-?\d+)?(\0|$))\s*[-=+@]").search

    def quote(self, texts: Any) -> Texts:
        """The texts as they must be written to be read back the same, and never run."""
        cells = list(texts)
        joined = "\0" + "\0".join(cells)
        if self.guards_formulas and self._may_be_formula(joined):
            for position, text in enumerate(cells):
                if is_formula(text):
                    cells[position], self.has_guarded = f"'{text}", True
        if self._needs_quotes(joined) or self.separator == " ":
            cells = [
                '"' + text.replace('"', '""') + '"'
                if self._needs_quotes(text) or (not text and self.separator == " ")
                else text
                for text in cells
            ]
        return np.array(cells, object)

    def write_text(self, text: str) -> None:
        self.stream.write(self.encoder.encode(text))

    def write(self, cells: Texts) -> None:
        """Write rows of texts that are already quoted."""
        if len(cells):
            flat = iter(cells.ravel().tolist())
            rows = zip(*[flat] * cells.shape[1], strict=True)
            self.write_text("\n".join(map(self.separator.join, rows)) + "\n")


def _join_cells(writer: Writer, sheet: Sheet, codes: Codes, texts: Texts) -> None:
    n_rows, measured = max(1, _CELLS_AT_ONCE // codes.shape[1]), sorted(sheet.measured)
    observed = sheet.measured_texts(measured, n_rows)
    for start in range(0, len(codes), n_rows):
        block = codes[start : start + n_rows]
        cells = texts[block]
        if measured:
            kept = writer.quote(next(observed).ravel()).reshape(len(block), -1)
            is_filled = block[:, measured] >= len(sheet.texts)
            cells[:, measured] = np.where(is_filled, cells[:, measured], kept)
        writer.write(cells)


def _can_splice(writer: Writer, sheet: Sheet) -> bool:
    """Whether each separator and line end of the input closes one of the sheet's cells."""
    source, (n_rows, n_cols) = sheet.source, sheet.codes.shape
    return (
        not (source.is_padded or source.has_quotes())
        and writer.separator in (",", ";", "\t")
        and (
            writer.separator == source.separator or writer.separator.encode() not in source.content
        )
        and (not source.header or bool(sheet.names[-1]))
        and sheet.records[-1] == n_rows - 1
        and source.count_separators() == n_rows * (n_cols - 1)
    )


def _splice_cells(writer: Writer, sheet: Sheet, codes: Codes, texts: Texts) -> None:
    """Copy the input around the filled cells, which is several times quicker than joining all."""
    old, new = sheet.source.delimiter.encode(), writer.separator.encode()
    answers = np.array([text.encode() for text in texts[len(sheet.texts) :]], object)
    remaining = codes.ravel()
    for part in sheet.source.parts():
        content = bytes(part) + b"\n"
        if b"\r" in content:
            content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        content = content if old == new else content.replace(old, new)
        characters = np.frombuffer(content, np.uint8)
        ends = np.flatnonzero((characters == ord(new)) | (characters == ord("\n")))
        n_cells = min(len(remaining), len(ends) - len(ends) % codes.shape[1])
        own, remaining = remaining[:n_cells] - len(sheet.texts), remaining[n_cells:]
        filled, starts = np.flatnonzero(own >= 0), np.append(0, ends + 1)
        kept = zip(
            [0, *ends[filled].tolist()], [*starts[filled].tolist(), starts[n_cells]], strict=True
        )
        pieces = [b""] * (2 * len(filled) + 1)
        pieces[::2] = [content[start:stop] for start, stop in kept]
        pieces[1::2] = answers[own[filled]].tolist()
        writer.write_text(b"".join(pieces).decode())


def write_sheet(writer: Writer, values: Values, fills: Fills) -> None:
    """Every line of the input, with those cells replaced."""
    sheet = values.sheet
    if sheet.source.header:
        writer.write(writer.quote(sheet.source.header[: len(sheet.names)])[None])
    codes, parts, n_texts = sheet.codes.copy("C"), [writer.quote(sheet.texts)], len(sheet.texts)
    is_unchanged = np.array_equal(parts[0], sheet.texts)
    for col, (rows, numbers) in fills.items():
        own, spelled = values.spell(numbers, col)
        codes[rows, col] = n_texts + own
        parts.append(writer.quote(spelled))
        n_texts += len(spelled)
    write = _splice_cells if is_unchanged and _can_splice(writer, sheet) else _join_cells
    write(writer, sheet, codes, np.concatenate(parts))


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def check_output(output: str | None, inputs: list[str], may_overwrite: bool) -> None:
    """Refuse a bad destination before any work is done."""
    if output in (None, "-") or _is_device(path := Path(str(output))):
        return
    check_destination(path)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise ValueError(f"the output is CSV text, so it cannot be named {output}")
    for name in inputs:
        read = Path("/dev/stdin" if name == "-" else name)
        if path.exists() and read.exists() and path.samefile(read) and not may_overwrite:
            raise ValueError(f"{output} is an input; name another file, or give --overwrite")


def _separator(source: Source, path: Path | None) -> str:
    """CSV has commas, or semicolons where the input had them. Other files keep the input's."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix if path else ".csv"
    if suffix == ".csv":
        return ";" if source.separator == ";" else ","
    return "\t" if suffix == ".tsv" else source.separator


@contextmanager
def writing(output: str | None, source: Source, encoding: str, verbatim: bool) -> Iterator[Writer]:
    if output is None or output == "-":
        yield Writer(sys.stdout.buffer, "utf-8", _separator(source, None), not verbatim)
        sys.stdout.flush()
        return
    path = Path(output)
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("wb") if _is_device(path) else replacing(path))
        if path.suffix.lower() == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
        writer = Writer(stream, encoding, _separator(source, path), not verbatim)
        if source.has_byte_order_mark:  # without it, Excel garbles accents
            writer.write_text(BYTE_ORDER_MARK)
        yield writer
