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

from discretemc._archive import check_destination, replacing
from discretemc._arrays import Codes, Floats, Integers
from discretemc.cli.sheet import Sheet
from discretemc.cli.source import BYTE_ORDER_MARK, Source
from discretemc.cli.spelling import Texts, is_formula
from discretemc.cli.values import Values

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


def _splice_cells(writer: Writer, sheet: Sheet, codes: Codes, texts: Texts) -> bool:
    """Copy the input around the filled cells, if every separator and line end closes a cell.

    That is several times quicker than joining them all.
    """
    source = sheet.source
    content, old, new = source.content, source.delimiter.encode(), writer.separator.encode()
    is_plain = not source.is_padded and len(new) == 1 and new != b" " and b'"' not in content
    if not is_plain or (new != old and new in content):
        return False
    content = content[source.start :].replace(b"\r\n", b"\n").replace(old, new) + b"\n"
    characters = np.frombuffer(content, np.uint8)
    ends = np.flatnonzero((characters == ord(new)) | (characters == ord("\n")))
    if len(ends) != codes.size or sheet.records[-1] >= len(codes) or b"\r" in content:
        return False
    filled = np.flatnonzero(codes.ravel() >= len(sheet.texts))
    answers = np.array([text.encode() for text in texts[len(sheet.texts) :]], object)
    copied = 0
    for cells in np.split(filled, range(_CELLS_AT_ONCE, len(filled), _CELLS_AT_ONCE)):
        froms = [copied, *ends[cells].tolist()]
        tos = np.where(cells > 0, ends[cells - 1] + 1, 0).tolist()
        pieces = [b""] * (2 * len(cells))
        pieces[::2] = [content[a:b] for a, b in zip(froms, tos, strict=False)]
        pieces[1::2] = answers[codes.ravel()[cells] - len(sheet.texts)].tolist()
        writer.write_text(b"".join(pieces).decode())
        copied = froms[-1]
    writer.write_text(content[copied:].decode())
    return True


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
    texts = np.concatenate(parts)
    if not (is_unchanged and _splice_cells(writer, sheet, codes, texts)):
        _join_cells(writer, sheet, codes, texts)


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
