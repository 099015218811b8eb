"""Names for the types in this package's signatures."""

from collections.abc import Sequence

import numpy as np

from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import Num, Size

# An overload is written as if it ran on real arrays, so it has NumPy's types.
ArrayOrScalar = np.ndarray | np.generic
Axis = int | tuple[int, ...] | None
ShapeLike = int | Sequence[int]

# An intrinsic sees abstract values and constants.
Number = Num | int | float | np.integer | np.floating | np.bool_
Operand = Array | Number
Shape = tuple[Size, ...]
