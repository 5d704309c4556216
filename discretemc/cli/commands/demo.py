"""``discretemc demo``."""

from argparse import ArgumentParser, Namespace

import discretemc as dmc
from discretemc._utils.params import DEFAULT_METHOD
from discretemc.cli.arguments import add_running, settings
from discretemc.cli.scores import OF_ONE_SCALE, print_scores, report_failures

SUMMARY = "hide cells of a generated ratings table, fill and score them"


def add_options(parser: ArgumentParser) -> None:
    add_running(parser)


def run(options: Namespace) -> None:
    ratings = dmc.datasets.make_ratings(300, 60, density=0.5, random_state=options.seed)
    train, test = ratings.train, ratings.test
    print(
        f"Generated {len(train) + len(test):,} ratings from 1 to 5, by {train.shape[0]} people "
        f"of {train.shape[1]} items, and hid {len(test):,} of them.\n"
    )
    baseline = "doublemean (baseline)"
    scores = dmc.compare(
        {DEFAULT_METHOD: DEFAULT_METHOD, "odmc": "odmc", baseline: "doublemean"},
        train,
        cv=[(train, test)],
        **settings(options),
    )
    report_failures(scores)
    print("Scores on the hidden ratings:\n")
    print_scores(scores, OF_ONE_SCALE)
    gain = 1 - scores["rmse"][DEFAULT_METHOD] / scores["rmse"][baseline]
    print(
        f"\nThe default method, {DEFAULT_METHOD}, has an RMSE {gain:.0%} lower than the baseline "
        "of row and column means.\nOn a file of your own: discretemc complete FILE -o OUT"
    )
