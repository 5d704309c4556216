"""Programs written from the manual of an earlier release keep working.

``released/VERSION`` holds the code of each page, and the parameters of every documented name.
In ``signatures.json`` a key is a dotted or registered name, with a method after a colon, and a
parameter that ends in ``=`` is keyword-only. Never edit these files.
"""

import inspect
import json
from operator import attrgetter
from pathlib import Path

import pytest

import discretemc as dmc

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("page", sorted(RELEASED.glob("*/*.txt")), ids=lambda page: page.stem)
@pytest.mark.usefixtures("short_chains")
def test_the_code_of_a_released_page_runs_unchanged(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__"}
    exec(compile(page.read_text(), str(page), "exec"), namespace)
    assert len(namespace) > 2


def documented(key):
    name, _, method = key.partition(":")
    owner = attrgetter(name[4:])(dmc) if name.startswith("dmc.") else type(dmc.create(name))
    return getattr(owner, method) if method else owner


def takes(function, released):
    """Whether a call with the released parameters, by position or by name, still binds to them."""
    parameters = inspect.signature(function).parameters
    names = [name for name in parameters if name != "self"]
    positional = [name for name in released if not name.endswith("=")]
    keywords = {name[:-1] for name in released if name.endswith("=")}
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
    return names[: len(positional)] == positional and (takes_any or keywords <= set(names))


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/signatures.json")))
def test_every_released_name_keeps_its_parameters(path):
    signatures = json.loads(path.read_text())
    found = {key: documented(key) for key in signatures}
    changed = [
        key for key, text in signatures.items() if text and not takes(found[key], text.split())
    ]
    assert not changed
