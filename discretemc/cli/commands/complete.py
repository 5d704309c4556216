"""``discretemc complete``."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from discretemc._utils.params import DEFAULT_METHOD
from discretemc.cli.arguments import add_reading, add_running, count, settings
from discretemc.cli.messages import counted, say
lazy from discretemc import registry
lazy from discretemc.cli.formats import check_output, write_sheet
lazy from discretemc.cli.layouts import read_file
lazy from discretemc.core.wrapping import parameters_of

SUMMARY = "fill the gaps in a file"


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write NAME=VALUE, such as rank=8, not {text!r}")
    try:
        return name, json.loads(value.lower().replace("none", "null"))
    except ValueError:
        return name, value


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="OUT", help="the file to write (default: standard output)")
    add("--overwrite", action="store_true", help="let OUT be an input file")
    add("-m", "--method", default=DEFAULT_METHOD, help="see 'methods' (default: %(default)s)")
    about = "a parameter of the method, such as rank=8"
    add("--set", action="append", type=_setting, default=[], metavar="NAME=VALUE", help=about)
    add("--loss", metavar="NAME", help="the error to keep small: squared, absolute or zero_one")
    about = "fill totals as any other column, and do not keep them equal to their parts"
    add("--no-derived", dest="derived", action="store_const", const=False, help=about)
    add("--verbatim", action="store_true", help="put no ' before text that looks like a formula")

    add = parser.add_argument_group("gaps that must stay").add_argument
    about = "leave the cells that hold this, such as N/A"
    add("--keep", action="append", default=[], metavar="[COLUMN=]TEXT", help=about)
    about = "fill the columns only in rows where another has that value: per_day smokes=1"
    names = ("COLUMN,...", "OTHER=VALUE")
    add("--where", action="append", default=[], nargs=2, metavar=names, help=about)

    add = parser.add_argument_group("rows that belong together").add_argument
    about = "the column of schools, people or the like (default: an id that repeats)"
    add("--groups", metavar="COLUMN", help=about)
    add("--no-groups", dest="groups", action="store_const", const=False, help="look for none")
    add("--time", metavar="COLUMN", help="the numbers or dates that order a group's rows")

    add = parser.add_argument_group("multiple imputation").add_argument
    about = "write this many drawn tables under the original, numbered in a column .imp"
    add("--draws", type=count, metavar="N", help=about)
    about = "add this to a column's drawn values, in case its gaps are not at random"
    add("--shift", action="append", default=[], metavar="COLUMN=AMOUNT", help=about)

    about = "Lines with a blank value are filled. If there are none, each gap gets a new line."
    add = parser.add_argument_group("long files", about).add_mutually_exclusive_group().add_argument
    add("--all", action="store_true", help="add a line for every gap in any case")
    add("--cells", metavar="PAIRS", help="write only the row and column ids that this file lists")
    add_running(parser)
    add_reading(parser)


def _method(options: Namespace) -> Any:
    params = dict(options.set)
    accepted = parameters_of(registry.class_of(options.method))
    if unknown := sorted(params.keys() - accepted):
        known = ", ".join(accepted)
        raise ValueError(f"{options.method} has no parameter {unknown[0]!r}, only {known}")
    if "completer" in params:
        params["completer"] = registry.create(params["completer"])
    return registry.resolve(registry.create(options.method, **params), **settings(options))


def _check_draws(options: Namespace) -> None:
    if options.draws is None:
        if options.shift:
            raise ValueError("--shift moves drawn values, so it needs --draws")
        return
    if options.draws < 1:
        raise ValueError("--draws must be at least 1")
    if options.loss or options.all or options.columns or options.layout == "long":
        raise ValueError(
            "--draws fills the blank cells of the file's own lines at random, so it goes with none "
            "of --loss, --all, --columns and --layout long"
        )
    options.layout = "wide"  # the library sees for itself when the lines are a long table


def _check_groups(options: Namespace) -> None:
    if options.groups or options.time:
        if options.all or options.cells or options.columns or options.layout == "long":
            raise ValueError(
                "--groups and --time fill the blank cells of the file's own lines, so they go "
                "with none of --all, --cells, --columns and --layout long"
            )
        options.layout = "wide"


def run(options: Namespace) -> None:
    _check_draws(options)
    _check_groups(options)
    inputs = [name for name in (options.file, options.cells) if name]
    check_output(options.output, inputs, options.overwrite)
    method = _method(options)
    filled = read_file(options).fill(method)
    write_sheet(filled.sheet, filled.blocks, options)
    if filled.n_gaps:
        say(f"Filled {counted(filled.n_gaps, 'gap')} {filled.where}, by {options.method}.")
    else:
        say("There was no gap to fill.")
