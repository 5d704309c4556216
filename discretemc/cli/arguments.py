"""The commands and their options."""

import argparse
import json
from collections.abc import Sequence
from typing import Any, NoReturn

from discretemc import __version__

DEFAULT_METHOD = "ordinal"
COMPARED_METHODS = ["ordinal", "odmc", "softimpute", "doublemean"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"discretemc: error: {message} (see {self.prog} --help)\n")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _separator(text: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if separator != "::" and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise argparse.ArgumentTypeError("give one ASCII character, or tab, space or ::")
    return separator


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"give a whole number from 0 up, not {text!r}")
    return int(text)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, such as rank=8, not {text!r}")
    try:
        return name, json.loads(value.lower().replace("none", "null"))
    except ValueError:
        return name, value


def _add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV file, perhaps .gz; - is standard input")
    add = parser.add_argument_group(
        "reading the file (ordinary files need none of these)"
    ).add_argument
    add(
        "--levels",
        action="append",
        default=[],
        metavar="[COLUMN=]A,B,...",
        help="the legal values, lowest first, such as never,sometimes,often; or 'continuous'",
    )
    add(
        "--missing",
        action="extend",
        type=_names,
        default=[],
        metavar="CODE",
        help="a code that marks a gap, such as -99; blanks and NA always do",
    )
    add(
        "--id",
        action="extend",
        type=_names,
        default=[],
        metavar="COLUMN",
        help="a column of a wide table to leave as it is, by name or position",
    )
    add(
        "--layout",
        choices=["wide", "long"],
        help="a table, or a row id, column id and value a line",
    )
    add("--columns", type=_names, metavar="ROW,COL,VALUE", help="those three, by name or position")
    add(
        "--duplicates",
        choices=["first", "last", "mean", "sum"],
        help="what to learn from a cell that a long file gives twice",
    )
    add("--case", choices=["keep", "ignore"], help="whether Ann and ANN are two ids or one")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the columns have names")
    add("--skip", type=_count, metavar="N", help="the number of lines above the table")
    add("--separator", type=_separator, metavar="CHAR", help="such as ';', tab or space")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 (default: utf-8)")


def _add_running(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seed", type=_count, default=0, metavar="N", help="the random seed (default: 0)")
    add("--jobs", type=int, metavar="N", help="the number of threads (default: all cores)")


def _add_completing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="OUT", help="the file to write (default: standard output)")
    add("--overwrite", action="store_true", help="let OUT be an input file")
    add("-m", "--method", default=DEFAULT_METHOD, help="see 'methods' (default: %(default)s)")
    add(
        "--set",
        action="append",
        type=_setting,
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of the method, such as rank=8",
    )
    add("--verbatim", action="store_true", help="put no ' before text that looks like a formula")
    about = "Lines with a blank value are filled. If there are none, each gap gets a new line."
    add = parser.add_argument_group("long files", about).add_mutually_exclusive_group().add_argument
    add("--all", action="store_true", help="add a line for every gap in any case")
    add("--cells", metavar="PAIRS", help="write only the row and column ids that this file lists")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="discretemc",
        description="Fill the gaps in tables of ratings, survey answers, ties and measurements.",
    )
    parser.add_argument("--version", action="version", version=f"discretemc {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    _add_running(command("demo", "hide cells of a generated ratings table, fill and score them"))
    command("methods", "list the installed methods and what each can do")
    complete = command("complete", "fill the gaps in a file")
    _add_completing(complete)
    compare = command("compare", "score methods on held-out cells of a file")
    add = compare.add_argument
    add(
        "-m",
        "--methods",
        action="extend",
        type=_names,
        metavar="A,B,...",
        help=f"see 'methods' (default: {','.join(COMPARED_METHODS)})",
    )
    add("--folds", type=_count, default=5, metavar="K", help="of cross-validation (default: 5)")
    add("--csv", action="store_true", help="print every score and its spread, as CSV")
    for reader in (complete, compare):
        _add_running(reader)
        _add_reading(reader)
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    words: list[str] = []
    for word in argv:
        # argparse would take a value such as -2,-1,0 for an option.
        if words and words[-1] in ("--levels", "--missing"):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return _parser().parse_args(words or ["--help"])
