"""The results of one row of one experiment, kept on disk so that a run can resume."""

import json
import re
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from papers.experiments import Experiment
from papers.protocols import Row


@dataclass(frozen=True)
class Parts:
    folder: Path
    quick: bool

    def _path(self, experiment: Experiment, row: Row) -> Path:
        return self.folder / experiment.name / (re.sub(r"\W+", "-", row.label).strip("-") + ".json")

    def _setup(self, experiment: Experiment, row: Row) -> str:
        return repr((experiment.protocol, row, self.quick))

    def runs(self, experiment: Experiment, row: Row) -> pd.DataFrame | None:
        """The part's records, if it has been run with the settings that it has now."""
        path = self._path(experiment, row)
        part = json.loads(path.read_text()) if path.exists() else {}
        is_current = part.get("setup") == self._setup(experiment, row)
        return pd.DataFrame(part["runs"]) if is_current else None

    def finished(self, experiment: Experiment) -> dict[str, pd.DataFrame]:
        """The records of each row that has been run, by its label."""
        found = {row.label: self.runs(experiment, row) for row in experiment.rows}
        return {label: runs for label, runs in found.items() if runs is not None}

    def run(self, experiment: Experiment, row: Row) -> float:
        """Run and keep a part. Gives the seconds of processor time that it took."""
        started = time.process_time()
        runs = experiment.protocol.run(row.untuned() if self.quick else row, self.quick)
        seconds = time.process_time() - started
        path = self._path(experiment, row)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        part = {"setup": self._setup(experiment, row), "seconds": seconds, "runs": runs}
        draft.write_text(json.dumps(part))
        draft.replace(path)
        return seconds
