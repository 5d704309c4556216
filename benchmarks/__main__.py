"""Run discretemc beside its peers, and write the table of ratios and a plot of error against time.

Each section's results are kept, and the table and plot cover all that the folder holds.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchmarks import report
from benchmarks.data import Data
from benchmarks.sections import SECTIONS

REPEATS = 7


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"  {name:12}{races.__doc__}" for name, races in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="see below (default: all)")
    parser.add_argument("--quick", action="store_true", help="once each, on tiny generated data")
    parser.add_argument("--output", type=Path, help="default: results, or results/quick")
    options = parser.parse_args(argv)
    for name in set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {name!r}; choose from {', '.join(SECTIONS)}")
    return options


def main(argv: Sequence[str] | None = None) -> None:
    options = parse(argv)
    folder = options.output or Path("results/quick" if options.quick else "results")
    folder.mkdir(parents=True, exist_ok=True)
    paths = {name: folder / f"{name}.csv" for name in SECTIONS}
    for name in options.sections or SECTIONS:
        rows = []
        for race in SECTIONS[name](Data(options.quick)):
            print(f"{name}: {race.ours.label} on {race.data}", file=sys.stderr)
            rows.append(race.run(1 if options.quick else REPEATS))
        pd.DataFrame(rows).assign(conditions=report.conditions()).to_csv(paths[name], index=False)

    results = pd.concat(pd.read_csv(path) for path in paths.values() if path.exists())
    table = report.table(results)
    (folder / "ratios.md").write_text(table, encoding="utf-8")
    print(table)
    if results["plotted"].any():
        report.plot(results[results["plotted"]], folder / "error_against_time.png")


if __name__ == "__main__":
    main()
