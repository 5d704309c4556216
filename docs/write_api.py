"""Write api.md from the docstrings of the public names: `make docs`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import discretemc as dmc
from discretemc.registry import class_of

PAGE = Path(__file__).with_name("api.md")
SUBMODULES = ("evaluation", "datasets", "plotting", "testing", "distributed")


def signature(function: Any) -> str:
    """Names and defaults; the types are in the text."""
    full = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in full.parameters.values() if p.name != "self"]
    return str(full.replace(parameters=bare, return_annotation=full.empty))


def markdown(docstring: str) -> str:
    """A NumPy-style docstring, with its sections as lists."""
    head, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring.replace("``", "`"), flags=re.M)
    parts = [head.strip().replace("::\n", ":\n")]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        parts.append(f"*{title}*")
        items = [item.partition("\n") for item in re.split(r"\n(?=\S)", body.strip())]
        lines = [f"- `{name}` {' '.join(text.split())}".rstrip() for name, _, text in items]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def own_doc(thing: Any) -> str:
    return markdown(inspect.cleandoc(thing.__doc__ or ""))


def entry(title: str, thing: Any) -> Iterator[str]:
    yield f"### {title}"
    is_built = (
        inspect.isclass(thing) and not issubclass(thing, Exception) and thing is not dmc.Completer
    )
    if inspect.isfunction(thing) or is_built:
        call = textwrap.fill(thing.__name__ + signature(thing), 96, subsequent_indent="    ")
        yield f"```text\n{call}\n```"
    yield own_doc(thing)
    for name, member in vars(thing).items() if inspect.isclass(thing) else ():
        is_call = isinstance(member, classmethod) or inspect.isfunction(member)
        if (is_call or isinstance(member, property)) and name[0] != "_" and member.__doc__:
            arguments = signature(getattr(thing, name)) if is_call else ""
            yield f"**`.{name}{arguments}`** {own_doc(member)}"


def paragraphs() -> Iterator[str]:
    yield "# API reference"
    yield "Written from the docstrings by `make docs`. Inherited methods stand under their class."
    yield "## discretemc"
    exported = {name: getattr(dmc, name) for name in sorted(dmc.__all__, key=str.lower)}
    for name, thing in exported.items():
        yield from entry(f"dmc.{name}", thing)
    yield "## Other registered methods"
    for method in dmc.describe():
        if method.package == "discretemc" and class_of(method.name) not in exported.values():
            yield from entry(f'dmc.create("{method.name}")', class_of(method.name))
    for name in SUBMODULES:
        module = getattr(dmc, name)
        yield f"## discretemc.{name}"
        for public in module.__all__:
            if callable(thing := getattr(module, public)):
                yield from entry(f"{name}.{public}", thing)


def text() -> str:
    return "\n\n".join(filter(None, paragraphs())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
