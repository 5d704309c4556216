"""Public calls as users make them, from raw labels to the answer, with default settings."""

import copy
import subprocess
import sys

import pandas as pd

import discretemc as dmc

from . import inputs


class Import:
    def timeraw_package(self):
        return "import discretemc"

    def timeraw_default_method(self):
        return "from discretemc import BayesianOrdinal"


class LongForm:
    params = (inputs.cases(10_000, 1_000_000, 10_000_000), ["integers", "text"])
    param_names = ("entries", "ids")

    def setup(self, entries, ids):
        if not hasattr(self, "frame"):
            frame = inputs.ratings(entries).sample(frac=1, random_state=0)
            self.frame = frame.astype({"row": str, "col": str}) if ids == "text" else frame

    def time_observations(self, entries, ids):
        dmc.Observations.from_frame(self.frame)


class WholeTable:
    params = (inputs.TABLES,)
    param_names = ("table",)
    rounds = 1
    repeat = (1, 20, 10.0)

    def setup_cache(self):
        """Write the tables to asv's working folder, so that making them adds to no peak."""
        for table in inputs.TABLES:
            inputs.table(table).to_csv(f"{table}.csv", index=False, float_format="%g")

    def setup(self, table):
        self.table = pd.read_csv(f"{table}.csv")

    def time_observations(self, table):
        dmc.Observations.from_table(self.table)

    def time_complete(self, table):
        dmc.complete(self.table, random_state=0, progress=False)

    def peakmem_complete(self, table):
        dmc.complete(self.table, random_state=0, progress=False)

    def time_command_line(self, table):
        """With the cheapest method, so that starting, reading and writing are what is timed."""
        arguments = ["complete", f"{table}.csv", "--method", "doublemean"]
        command = [sys.executable, "-m", "discretemc", *arguments]
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)


class FittedModel:
    params = (["ordinal", "odmc", "rlmc"], inputs.TABLES)
    param_names = ("method", "table")

    def setup_cache(self):
        """Fit each model once, on all rows but the last, into asv's working folder."""
        saved = {}
        for table in inputs.TABLES:
            frame = inputs.table(table)
            for method in self.params[0]:
                model = dmc.create(method, random_state=0, progress=False).fit(frame[:-1])
                dmc.save(model, path := f"{len(saved)}.dmc")
                saved[method, table] = path, frame[-1:]
        return saved

    def setup(self, saved, method, table):
        self.path, self.new_row = saved[method, table]
        self.model = dmc.load(self.path)
        self.columns = self.new_row.columns
        self.some_rows = self.model.observations_.row_labels[:1000]

    def time_predict_one_cell(self, saved, method, table):
        self.model.predict([0], ["q1"])

    def time_fold_in_one_row(self, saved, method, table):
        self.model.predict_new_rows(self.new_row, self.new_row.index[0], self.columns)

    def time_partial_fit_one_row(self, saved, method, table):
        copy.copy(self.model).partial_fit(self.new_row)

    def time_recommend(self, saved, method, table):
        self.model.recommend(self.some_rows, n=10)

    def time_save(self, saved, method, table):
        dmc.save(self.model, "copy.dmc")

    def time_load(self, saved, method, table):
        dmc.load(self.path)
