"""Rerun the experiments of the ODMC and RLMC papers, and write their tables and figures."""

import argparse
import shutil
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from papers.experiments import EXPERIMENTS
from papers.figures import FIGURES
from papers.parts import Parts
from papers.tables import tables, with_tables

PAGE = Path(__file__).parents[1] / "docs" / "papers.md"
_METHODS = sorted({row.method for experiment in EXPERIMENTS for row in experiment.rows})
_NAMES = [experiment.name for experiment in EXPERIMENTS]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m papers", description=__doc__)
    for option, names in [("--methods", _METHODS), ("--experiments", _NAMES)]:
        text = f"run only these, of: {', '.join(names)}"
        parser.add_argument(
            option, nargs="+", choices=names, default=names, metavar="NAME", help=text
        )
    parser.add_argument("--redo", action="store_true", help="run finished parts again")
    parser.add_argument("--output", type=Path, help="the folder; results/papers by default")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="small generated data, no tuning")
    mode.add_argument("--docs", action="store_true", help="also update docs/papers.md")
    return parser


def _run(parts: Parts, options: argparse.Namespace) -> int:
    """Run the parts asked for, and count those that fail."""
    n_failed = 0
    for experiment in EXPERIMENTS:
        for row in experiment.rows:
            is_wanted = experiment.name in options.experiments and row.method in options.methods
            if not is_wanted or (parts.runs(experiment, row) is not None and not options.redo):
                continue
            print(f"{experiment.name}: {row.label}: ", end="", file=sys.stderr, flush=True)
            try:
                print(f"{parts.run(experiment, row):.1f} s", file=sys.stderr)
            except Exception as error:
                n_failed += 1
                print(f"failed: {type(error).__name__}: {error}", file=sys.stderr)
    return n_failed


def _write_report(parts: Parts, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    sections = [f"## {name}\n\n{table}\n" for name, table in tables(parts).items()]
    if parts.quick:
        sections.insert(0, "A quick run on generated data: the printed figures do not apply.\n")
    (folder / "tables.md").write_text("\n".join(sections), "utf-8")
    for name, draw in FIGURES.items():
        draw(parts, folder / name)


def _update_docs(parts: Parts, folder: Path) -> None:
    PAGE.write_text(with_tables(PAGE.read_text("utf-8"), tables(parts)), "utf-8")
    for name in FIGURES:
        shutil.copy(folder / name, PAGE.parent / "images")


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    folder = options.output or Path("results", "papers")
    folder = folder / "quick" if options.quick else folder
    parts = Parts(folder / "parts", options.quick)
    with threadpool_limits(1):
        n_failed = _run(parts, options)
    _write_report(parts, folder)
    print(f"The tables and figures are in {folder}.")
    if n_failed:
        print(f"{n_failed} of the parts failed.", file=sys.stderr)
    if options.docs:
        n_missing = sum(len(each.rows) - len(parts.finished(each)) for each in EXPERIMENTS)
        if n_failed or n_missing:
            print(f"{PAGE} is unchanged: not every part has been run.", file=sys.stderr)
            return 1
        _update_docs(parts, folder)
    return int(n_failed > 0)


if __name__ == "__main__":
    sys.exit(main())
