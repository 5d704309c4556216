"""Run the code in the manual and the docstrings, follow the links, and check the reference."""

import doctest
import importlib
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
NAVIGATION = re.findall(r": (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
PAGES = [ROOT / "README.md", *(ROOT / "docs" / name for name in NAVIGATION)]
PUBLIC_MODULES = [
    "discretemc",
    "discretemc.datasets",
    "discretemc.distributed",
    "discretemc.evaluation",
    "discretemc.filling",
    "discretemc.persistence",
    "discretemc.plotting",
    "discretemc.tables",
    "discretemc.testing",
]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("discretemc/**/*.py"))
    if ">>> " in path.read_text()
]
RUN_ELSEWHERE = {"plugins.md"}  # test_plugin_guide.py runs its examples


@pytest.fixture(autouse=True)
def scratch_folder_and_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if code_of(p) and p.name not in RUN_ELSEWHERE], ids=lambda p: p.stem
)
@pytest.mark.usefixtures("short_chains")
def test_the_code_on_a_page_runs(page):
    namespace = {"__name__": "__main__"}
    for block in code_of(page):
        exec(compile(block, str(page), "exec"), namespace)
    assert len(namespace) > 2


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_the_examples_in_docstrings_give_what_they_show(name):
    results = doctest.testmod(importlib.import_module(name), verbose=False)
    assert results.attempted
    assert not results.failed


def test_links_lead_somewhere():
    linked = {
        (page.parent / target).resolve()
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    }
    assert not {path for path in linked if not path.exists()}


def test_every_page_is_in_the_navigation():
    assert set(PAGES[1:]) == set(ROOT.glob("docs/**/*.md"))


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_every_public_name_is_in_the_reference(module):
    reference = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
    listed = set(re.findall(r"^::: (\S+)$", reference, re.MULTILINE))
    names = importlib.import_module(module).__all__
    assert not [name for name in names if not {f"{module}.{name}", f"discretemc.{name}"} & listed]
