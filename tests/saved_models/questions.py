"""What saved models are asked. Recorded answers belong to these questions: add, never change."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import discretemc as dmc

WORDS = ["awful", "poor", "fair", "good", "great"]
DAYS = pd.date_range("2020-03-25", periods=8, tz="Europe/London")
USERS = ["u0", "u3", "u7", "u15", "stranger"]


@dataclass
class Questions:
    """Cells to predict, and the entries of a row that the model has not seen."""

    cols: list
    new_row: dict
    rows: list = field(default_factory=lambda: USERS)

    def new_entries(self):
        values = list(self.new_row.values())
        levels = WORDS if values[0] in WORDS else None
        return dmc.Observations(["new"] * len(values), list(self.new_row), values, levels=levels)


STARS = Questions([0, 5, 2, 99, 1], {0: 2, 3: 4, 4: 3})
# A file is called TOPIC-METHOD.dmc, or METHOD.dmc if it holds plain ratings.
TOPICS = {
    "features": Questions([0, 8, 2, 5, 1], STARS.new_row, ["u0", "u3", "u16", "u15", "stranger"]),
    "words": Questions(STARS.cols, {0: "poor", 3: "good", 4: "fair"}),
    "dates": Questions(list(DAYS[[0, 5, 2, 7, 1]]), {DAYS[0]: 2, DAYS[3]: 4, DAYS[6]: 3}),
    "mixed": Questions(["stars", "yes", "weight", "age", "visits"], {"stars": 2, "weight": 70.5}),
    "unconnected": Questions([0, 5, 2, 7, 1], {0: 2, 1: 4, 3: 3}),
    "decades": Questions(STARS.cols, {0: 20.5, 3: 3000.25, 4: 150.75}),
    "network": Questions([1, 5, 2, 9, 0], {}, [0, 3, 7, 15, 99]),
    "reals": Questions(STARS.cols, {0: 0.5, 3: -0.25, 4: 0.125}),
    "updated": Questions([0, 8, 2, 5, 1], STARS.new_row, ["u0", "u3", "u16", "u15", "stranger"]),
}
ONLY_NEW_ROWS = {"cluster-rlmc"}  # it holds no entries, and needs those of the rows asked about
TABLES = {
    "imputer": [[1, 2, 5] + [np.nan] * 5],
    "imputer-ordinal": pd.DataFrame(
        {
            "stars": [2, np.nan, np.nan],
            "yes": pd.array([None, True, None], "boolean"),
            "weight": [np.nan, 75.5, np.nan],
            "age": pd.array([40, None, None], "Int64"),
            "visits": [np.nan, 3, np.nan],
            "verdict": pd.Categorical(["poor", None, "good"], WORDS, ordered=True),
            "note": ["a", "b", "c"],
        }
    ),
    "imputer-rowspace": pd.DataFrame(
        [[0.5, np.nan, 0.25, np.nan, -0.5, 0.1, np.nan, 0.3]], columns=list("abcdefgh")
    ),
}
TABLES["imputer-arrow"] = TABLES["imputer-rowspace"].set_axis(
    pd.Index(list("abcdefgh"), dtype="utf8[pyarrow]"), axis=1
)


def questions_for(name):
    return TOPICS.get(name.split("-")[0], STARS)


def answers(name, model):
    """The model's answers through each ability that it has and that involves no random draw."""
    if name in TABLES:
        filled = pd.DataFrame(model.transform(TABLES[name]))
        return {f"transform {label}": column.tolist() for label, column in filled.items()}
    asked, found = questions_for(name), {}
    if asked.new_row and hasattr(model, "predict_new_rows"):
        rows = ["new"] * len(asked.cols)
        found["predict_new_rows"] = model.predict_new_rows(asked.new_entries(), rows, asked.cols)
    if name in ONLY_NEW_ROWS:
        return {"predict_new_rows": found["predict_new_rows"].tolist()}
    for ability in ("predict", "predict_continuous", "predict_proba", "predict_interval"):
        if hasattr(model, ability):
            try:
                found[ability] = getattr(model, ability)(asked.rows, asked.cols)
            except ValueError:
                if ability != "predict_proba":  # which a column of measurements does not have
                    raise
    # Scores and not columns, since tied columns may come in any order.
    seen = asked.new_entries() if name.startswith("cluster") else None
    found["recommend"] = dmc.recommend(model, asked.rows[:4], 2, seen=seen, by="value")["score"]
    return {ability: np.asarray(answer).tolist() for ability, answer in found.items()}
