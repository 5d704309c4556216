"""``discretemc compare``."""

from argparse import ArgumentParser, Namespace

import discretemc as dmc
from discretemc.cli.arguments import add_reading, add_running, count, settings
from discretemc.cli.messages import say
from discretemc.cli.scores import OF_MIXED_SCALES, OF_ONE_SCALE, print_scores, report_failures
lazy from discretemc import registry
lazy from discretemc.cli.layouts import read_file

SUMMARY = "score methods on held-out cells of a file"
_METHODS = "ordinal,odmc,softimpute,doublemean"


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    about = f"see 'methods' (default: {_METHODS})"
    add("-m", "--methods", action="append", metavar="A,B,...", help=about)
    add("--folds", type=count, default=5, metavar="K", help="of cross-validation (default: 5)")
    add("--csv", action="store_true", help="print every score and its spread, as CSV")
    add_running(parser)
    add_reading(parser)


def run(options: Namespace) -> None:
    names = list(dict.fromkeys(map(str.strip, ",".join(options.methods or [_METHODS]).split(","))))
    for name in set(names) - set(registry.available()):
        registry.class_of(name)  # raises, with the nearest name
    if options.folds < 2:
        raise ValueError("--folds must be at least 2")
    observations = read_file(options).observations()
    scores = dmc.compare(names, observations, cv=options.folds, **settings(options))
    report_failures(scores)
    say(f"Mean scores on held-out cells, over {options.folds} folds.")
    if options.csv:
        print(scores.drop(columns="error").to_csv(lineterminator="\n"), end="")
    elif len(observations.scales) > 1:  # errors in different units cannot be averaged
        print_scores(scores.sort_values("nrmse"), OF_MIXED_SCALES)
    else:
        print_scores(scores.sort_values("rmse"), OF_ONE_SCALE)
