"""``discretemc methods``."""

from argparse import ArgumentParser, Namespace

from discretemc.cli.messages import print_table
lazy from discretemc import registry

SUMMARY = "list the installed methods and what each can do"


def add_options(parser: ArgumentParser) -> None:
    """There are none."""


def run(options: Namespace) -> None:
    rows = [["name", "kind", "package", "can do"]]
    for method in sorted(registry.describe(), key=lambda d: (d.kind, d.package != "discretemc")):
        abilities = ", ".join(method.capabilities) or "estimates only"
        if method.problem:
            abilities = " ".join(f"unusable: {method.problem}".split())
        rows.append([method.name, method.kind, method.package, abilities])
    print_table(rows, n_left=4)
