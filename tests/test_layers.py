"""Imports point down the layers of docs/architecture.md."""

import ast
from pathlib import Path

import discretemc

PACKAGE = Path(discretemc.__file__).parent
LAYERS = [
    "_kernels _utils __version__",
    "data tables",
    "core checkpoint ranking registry",
    "completers thresholds",
    "filling evaluation persistence",
    "cli plotting testing distributed datasets __init__ __main__",
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer.split()}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upward = [
        (str(path.relative_to(PACKAGE)), name)
        for path in PACKAGE.rglob("*.py")
        for name in imported_by(path)
        if name.split(".")[0] == "discretemc"
        # The bare package gives every public name, so it counts as the top.
        and HEIGHT[(name + ".cli").split(".")[1]]
        > HEIGHT[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
    ]
    assert not upward
