"""What every layout offers the commands."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

import discretemc as dmc
from discretemc.cli.decimals import PlainTable
from discretemc.cli.messages import in_options, listed
from discretemc.cli.sheet import Sheet
from discretemc.tables import Schema


@dataclass(frozen=True)
class Filled:
    """The output: a sheet for its header and style, and its rows, a block at a time."""

    sheet: Sheet
    blocks: Iterable[pd.DataFrame]
    n_gaps: int
    where: str


class Layout(Protocol):
    plain: PlainTable

    def describe(self) -> list[str]: ...

    def observations(self) -> dmc.Observations: ...

    def fill(self, method: Any) -> Filled: ...


def describe_columns(schema: Schema, label: Callable[[Any], str]) -> list[str]:
    """A sentence for each way in which columns were read, other than as plain numbers."""
    left_alone = {"id": "ids", "date": "dates", "ignored": "ignored", "empty": "nothing in them"}
    groups: dict[str, list[str]] = {}
    for column in schema.columns:
        if column.role == "predictor":
            how = f"Learned from, but not filled ({column.reason})"
        elif not column.is_used:
            how = f"Left alone ({left_alone.get(column.role, column.reason)})"
        elif column.kind == "nominal":
            how = f"Read as {column.reason.removeprefix('declared ')}"
        elif column.words:
            how = f"Read as {' < '.join(map(str, column.words))}"
            how += "".join(column.reason.partition(";")[1:])
        elif "is kept" in column.reason:
            how = f"Read as {column.reason}"
        else:
            continue
        groups.setdefault(how, []).append(label(column.name))
    return [in_options(f"{how}: {listed(labels)}.") for how, labels in groups.items()]
