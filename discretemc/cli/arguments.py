"""The options that several commands share."""

import argparse
import sys
from typing import Any

# argparse would take a value such as -2,-1,0 for an option.
WITH_SIGNED_VALUES = ("--levels", "--missing", "--bounds", "--keep")


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a whole number from 0 up, not {text!r}")
    return int(text)


def _separator(text: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if separator != "::" and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise argparse.ArgumentTypeError("give one ASCII character, or tab, space or ::")
    return separator


def add_reading(parser: argparse.ArgumentParser) -> None:
    about = "CSV (perhaps .gz), .xlsx, .parquet, .sav or .dta; - is standard input"
    parser.add_argument("file", metavar="FILE", help=about)

    group = parser.add_argument_group("what the columns are (each may be given several times)")

    def repeated(*names: str, metavar: str, about: str) -> None:
        group.add_argument(*names, action="append", default=[], metavar=metavar, help=about)

    about = "the legal values, lowest first, such as never,sometimes,often; or 'continuous'"
    repeated("--levels", metavar="[COLUMN=]A,B,...", about=about)
    about = "codes that mark a gap, such as -99; blanks and NA always do"
    repeated("--missing", metavar="[COLUMN=]CODE,...", about=about)
    about = "the range of the fills, such as share=0,100; either end may be blank"
    repeated("--bounds", metavar="[COLUMN=]LOW,HIGH", about=about)
    repeated("--ignore", "--id", metavar="COLUMN,...", about="columns to neither use nor fill")

    add = parser.add_argument_group("how the file is laid out (seldom needed)").add_argument
    add("--layout", choices=["wide", "long"], help="a table, or two ids and a value on each line")
    add("--columns", metavar="ROW,COL,VALUE", help="those three, by name or position")
    about = "an edge list; a,b may differ from b,a"
    add("--directed", action="store_const", const=True, help=about)
    about = "one where it cannot"
    add("--undirected", dest="directed", action="store_const", const=False, help=about)
    about = "what to learn from a cell that a long file gives twice"
    add("--duplicates", choices=["first", "last", "mean", "sum"], help=about)
    add("--case", choices=["keep", "ignore"], help="whether Ann and ANN are two ids or one")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the columns have names")
    add("--header-rows", type=count, metavar="N", help="the number of rows in the header")
    add("--skip", type=count, metavar="N", help="the number of lines above the table")
    add("--separator", type=_separator, metavar="CHAR", help="such as ';', tab or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 (default: utf-8)")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first)")


def add_running(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seed", type=count, default=0, metavar="N", help="the random seed (default: 0)")
    add("--jobs", type=int, metavar="N", help="the number of threads (default: all cores)")


def settings(options: argparse.Namespace) -> dict[str, Any]:
    """For any method. Progress bars would clutter a log, so only a terminal gets them."""
    return {"random_state": options.seed, "n_jobs": options.jobs, "progress": sys.stderr.isatty()}
