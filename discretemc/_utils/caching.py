"""Keep what was worked out from an immutable object for as long as the object lives."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate
from weakref import WeakKeyDictionary


def once_per_object[Owner, **Rest, Result](
    compute: Callable[Concatenate[Owner, Rest], Result],
) -> Callable[Concatenate[Owner, Rest], Result]:
    """Cache a function by its first argument, which is immutable. No other may change the result.

    The result is no part of a model, so it is not saved and no fit pays for it in advance. It must
    not refer to that argument, or neither would ever be freed.
    """
    results: WeakKeyDictionary[Owner, Result] = WeakKeyDictionary()

    @wraps(compute)
    def cached(owner: Owner, /, *args: Rest.args, **kwargs: Rest.kwargs) -> Result:
        if owner not in results:
            results[owner] = compute(owner, *args, **kwargs)
        return results[owner]

    return cached
