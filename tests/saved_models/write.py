"""Write a small model of each built-in method, and its answers, into a folder for this release.

Run it once when a release is final. Folders of earlier releases must never be rewritten:
tests/test_persistence.py checks that their files still open and give the same answers.
"""

import json
from pathlib import Path

import numpy as np

import discretemc as dmc
from discretemc.datasets import make_ratings
from discretemc.registry import resolve


def main():
    folder = Path(__file__).parent / dmc.__version__
    folder.mkdir(exist_ok=True)
    train = make_ratings(16, 8, rank=1, density=0.9, noise=0.2, random_state=0).train
    seen = dmc.Observations([f"u{row}" for row in train.rows], train.cols, train.values)
    rows, cols = ["u0", "u3", "u7", "u15", "stranger"], [0, 5, 2, 99, 1]
    answers = {}
    for method in dmc.describe():
        if method.package == "discretemc":
            model = resolve(method.name, random_state=0).fit(seen)
            dmc.save(model, folder / f"{method.name}.dmc")
            answers[method.name] = model.predict_continuous(rows, cols).tolist()
    imputer = dmc.Imputer("svd", levels="continuous", random_state=0).fit(train.to_array())
    dmc.save(imputer, folder / "imputer.dmc")
    answers["imputer"] = imputer.transform([[1, 2, 5] + [np.nan] * 5])[0].tolist()
    text = json.dumps({"rows": rows, "cols": cols, "answers": answers}, indent=1)
    (folder / "answers.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
