"""The types of what users pass, for a type checker."""

from collections.abc import Hashable, Sequence
from datetime import date
from typing import Any, Protocol, SupportsFloat, TypeAlias

import numpy as np


class ArrayLike(Protocol):
    """An array, column, frame or tensor of any library."""

    def __array__(self) -> Any: ...


Numbers: TypeAlias = SupportsFloat | ArrayLike | Sequence["Numbers"] | None
Times: TypeAlias = float | str | date | np.datetime64 | ArrayLike | Sequence["Times"] | None
Keys: TypeAlias = Hashable | ArrayLike | Sequence["Keys"]
