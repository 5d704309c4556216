"""The data and the few assertions that the checks share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from discretemc._utils.arrays import Floats
from discretemc.core.protocol import continuous_estimates, offers
from discretemc.data.observations import Observations
from discretemc.datasets.planted import make_ratings
from discretemc.registry import resolve

SHAPE = 90, 24
# Uneven, with a zero and a half, so that rounding to whole numbers or 1..5 is found out.
LEVELS = (0.0, 1.0, 2.5, 4.0, 5.0)
UNKNOWN_ID = 1000


def planted() -> tuple[Observations, Observations]:
    """Training and test ratings, labelled by position. Made anew, since a check may spoil them."""
    data = make_ratings(*SHAPE, rank=2, density=0.7, levels=LEVELS, noise=0.3, random_state=0)
    return data.train, data.test


def awkward_cells() -> tuple[NDArray[Any], NDArray[Any]]:
    """Known cells, then an unknown row, an unknown column and both."""
    return np.array([0, 5, UNKNOWN_ID, 3, UNKNOWN_ID]), np.array([1, 2, 4, UNKNOWN_ID, UNKNOWN_ID])


def fresh(completer: Any) -> Any:
    return resolve(completer, random_state=0, n_jobs=1, progress=False)


def fitted(completer: Any, observations: Observations) -> Any:
    model = fresh(completer)
    model.fit(observations)
    return model


def require(condition: Any, problem: str) -> None:
    """``assert`` that ``python -O`` leaves in."""
    if not condition:
        raise AssertionError(problem)


def require_numbers(answer: Any, shape: tuple[int, ...], source: str) -> Floats:
    """The answer as an array, which must have that shape and be finite."""
    values = np.asarray(answer, np.float64)
    require(values.shape == shape, f"{source} gave shape {values.shape}, not {shape}")
    require(np.isfinite(values).all(), f"{source} gave NaN or infinity")
    return values


def require_estimates(model: Any, rows: Any, cols: Any) -> None:
    """``predict``, and ``predict_continuous`` if there is one, give a finite number a cell."""
    for name in ("predict", "predict_continuous"):
        if hasattr(model, name):
            require_numbers(getattr(model, name)(rows, cols), (len(rows),), name)


def require_beats_constant(model: Any, test: Observations) -> None:
    if offers(model, "ranking"):  # its answers are not values
        return
    error = rms(continuous_estimates(model, test.rows, test.cols) - test.values)
    require(
        error < test.values.std(),
        f"its RMSE on planted ratings is {error:.3f}, and a constant's is {test.values.std():.3f}",
    )


def rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def equal(first: Any, second: Any) -> bool:
    """Equal but for the rounding of single precision."""
    return bool(np.allclose(first, second, rtol=1e-4, atol=1e-4))


def alike(first: Floats, second: Floats) -> bool:
    """As near as two fits to the same data are, even with different random numbers."""
    return rms(first - second) <= 0.5 * float(first.std()) + 1e-9
