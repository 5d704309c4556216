"""Any completer as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from discretemc import registry
from discretemc._utils.runtime import RandomState, thread_count
from discretemc.core.protocol import Completer
from discretemc.data.observations import Observations
from discretemc.data.tables import TableLevels, as_frame, read_cells
from discretemc.data.values import is_ordered
from discretemc.filling.gaps import Gaps, labels_or_positions, observe, read_fillable
from discretemc.filling.row_space import RowSpace
from discretemc.tables.writeback import filled_frame


def _as_array(frame: pd.DataFrame) -> Any:
    """Floats if every column holds numbers or nothing, and objects otherwise."""
    if all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in frame.dtypes):
        return np.require(frame.to_numpy(), requirements="W")
    cells = np.empty(frame.shape, order="F")
    for position, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if not is_ordered(column) and column.notna().any():
            return frame.to_numpy(object, copy=True)
        cells[:, position] = column.to_numpy(float, na_value=np.nan)
    return cells


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill the gaps of new rows from a table seen before, as a step of a ``Pipeline``.

    ``transform`` never refits, and fills each row from its own cells alone. It treats training
    rows as any others, so ``fit_transform`` is ``fit`` and then ``transform``. Observed cells are
    untouched and filled ones are legal. Text, and columns that were empty in training, pass
    through. The answer is an array; with ``set_output(transform="pandas")`` it is a DataFrame
    with the input's dtypes.

    Parameters
    ----------
    method : str or Completer
        A registered name, or a completer, of which a copy is fitted.
    levels : list, "continuous" or dict, optional
        As for ``complete``.
    random_state : int or Generator, optional
    n_jobs : int, optional
        Threads; by default all cores.

    Attributes
    ----------
    completer_ : Completer
        The fitted method.
    filled_features_ : array of int
        The positions of the columns that get filled.
    columns_in_ : Index or None
        The columns of a training DataFrame, which a DataFrame to transform must have too.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn.
    """

    def __init__(
        self,
        method: str | Completer = "ordinal",
        *,
        levels: TableLevels = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.levels = levels
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "completer_")

    def _frame(self, X: Any) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        return as_frame(X)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the method on a table with gaps. ``y`` is ignored."""
        model = registry.resolve(self.method, random_state=self.random_state, n_jobs=self.n_jobs)
        positions, observations = read_fillable(self._frame(X), self.levels)
        if not len(observations):
            raise ValueError("there is too little data to fit: no number or level is observed")
        numbers = observations.without_names()
        model.fit(numbers)
        row_space = None if hasattr(model, "predict_new_rows") else RowSpace.of(model, numbers)
        validate_data(self, X, skip_check_array=True)
        self.completer_, self.row_space_, self.filled_features_ = model, row_space, positions
        self.scales_, self.col_labels_ = observations.scales, observations.col_labels
        self.columns_in_ = X.columns if isinstance(X, pd.DataFrame) else None
        return self

    def _check_columns(self, X: Any) -> None:
        """scikit-learn compares only names that are text, but ids such as a film's matter too."""
        validate_data(self, X, reset=False, skip_check_array=True)
        if self.columns_in_ is None or not isinstance(X, pd.DataFrame):
            return
        if not X.columns.equals(self.columns_in_):
            raise ValueError(
                "the columns are not those seen in fit, in their order; "
                "use X.reindex(columns=imputer.columns_in_)"
            )

    def _observe(self, frame: pd.DataFrame) -> Observations:
        """The entries of new rows, held to the levels that were declared but not to the rest."""
        scales = list(self.scales_)
        of_column = self.scales_.of_column.tolist()
        cells, _ = read_cells(frame.iloc[:, self.filled_features_], [scales[s] for s in of_column])
        numbers = pd.DataFrame(
            cells, labels_or_positions(frame.index), self.col_labels_, copy=False
        )
        levels = [s.levels if s.declared and len(s.levels) else "continuous" for s in scales]
        return observe(numbers, [levels[s] for s in of_column])

    def _estimates(self, gaps: Gaps) -> Any:
        if not len(gaps):
            return []
        known = gaps.observations
        if self.row_space_ is not None:
            return self.row_space_.estimate(known, gaps.rows, gaps.cols, thread_count(self.n_jobs))
        # Rows with no gap need no work. Labelling rows by position spares encoding them.
        has_gap = known.row_counts < known.shape[1]
        known = known.take(has_gap[known.row_codes]).with_empty_row()
        cols = self.col_labels_.to_numpy()[gaps.cols]
        return self.completer_.predict_new_rows(known, gaps.rows, cols)

    def transform(self, X: Any) -> Any:
        """A filled copy of a table that has the columns of the training table."""
        check_is_fitted(self)
        frame = self._frame(X)
        self._check_columns(X)
        gaps = Gaps.of(self._observe(frame))
        answers = self._estimates(gaps)
        filled = filled_frame(
            frame, gaps.fills(answers, self.completer_, self.scales_, self.filled_features_)
        )
        chosen = getattr(self, "_sklearn_output_config", {})
        is_pandas = chosen.get("transform", get_config()["transform_output"]) == "pandas"
        return filled if is_pandas else _as_array(filled)
