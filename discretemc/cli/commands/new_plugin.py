"""``discretemc new-plugin``."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from string import Template
lazy from importlib.metadata import distributions

from discretemc.cli.messages import quoted
lazy from discretemc.registry import GROUPS, available

SUMMARY = "write a package for a method of your own, with tests, benchmarks and a CI workflow"

_NAME = re.compile(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*")
_LONGEST_NAME = 40
_TEMPLATES = Path(__file__).parents[1] / "templates"
# Each template and where it goes. Both are filled in like the templates' text.
_FILES = {
    "$kind.py": "src/$module/__init__.py",
    "test_conformance.py": "tests/test_conformance.py",
    "methods.py": "benchmarks/methods.py",
    "benchmarks.py": "benchmarks/__init__.py",
    "asv.conf.json": "asv.conf.json",
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "ci.yml": ".github/workflows/ci.yml",
    "gitignore": ".gitignore",
}
_BUILT_INS_BESIDE = {
    "completer": '"doublemean", "odmc", "ordinal"',
    "threshold": '"round", "optimal"',
}
_NEXT_STEPS = """\
Wrote the package $package. Your method is in $name/src/$module/__init__.py. Next:

  cd $name
  git init && git add . && git commit -m "Start $name"
  pip install --editable '.[dev]'
  pytest
  asv machine --yes && asv run

Its README.md says how to compare commits and see the dashboard."""


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the name of the method and of its new folder")
    parser.add_argument(
        "--kind",
        choices=list(_BUILT_INS_BESIDE),
        default="completer",
        help="a completer (the default), or a strategy that cuts estimates into levels",
    )


def run(options: Namespace) -> None:
    name, kind = options.name, options.kind
    words = re.split("[-_]", name)
    package = "-".join(["discretemc", *words])
    _check_name(name, package)
    fields = {
        "name": name,
        "kind": kind,
        "package": package,
        "module": package.replace("-", "_"),
        "class_name": "".join(word.capitalize() for word in [*words, kind]),
        "group": GROUPS[kind],
        "built_ins": _BUILT_INS_BESIDE[kind],
    }

    def fill(text: str) -> str:
        return Template(text).safe_substitute(fields)  # the workflow has a $ of its own

    try:
        Path(name).mkdir()
    except FileExistsError:
        raise ValueError(f"{name} exists already: choose another name, or move it away") from None
    for template, place in _FILES.items():
        text = (_TEMPLATES / f"{fill(template)}.tmpl").read_text(encoding="utf-8")
        path = Path(name, fill(place))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(fill(text), encoding="utf-8")
    print(fill(_NEXT_STEPS))


def _check_name(name: str, package: str) -> None:
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise ValueError(
            f"{quoted(name)} cannot name a plugin: use up to {_LONGEST_NAME} small letters and "
            "digits, starting with a letter, with - or _ between words, as in shrunk-means"
        )
    if name.startswith("discretemc"):
        raise ValueError("leave discretemc out of the name: the package is called discretemc-NAME")
    if name in available():
        raise ValueError(f"a method named {name!r} is installed already: choose another name")
    if any(distributions(name=package)):
        raise ValueError(f"a package named {package} is installed already: choose another name")
