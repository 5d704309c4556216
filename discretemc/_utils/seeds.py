"""From a user's ``random_state`` to a seed."""

import numpy as np

RandomState = int | np.random.Generator | np.random.RandomState | None


def seed_from(random_state: RandomState) -> int:
    """A 63-bit seed. An integer always gives the same one; a generator is advanced."""
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**31))
    try:
        return int(np.random.default_rng(random_state).integers(2**63))
    except TypeError, ValueError:
        raise ValueError(
            "random_state must be None, a non-negative integer or a NumPy generator, "
            f"not {random_state!r}"
        ) from None
