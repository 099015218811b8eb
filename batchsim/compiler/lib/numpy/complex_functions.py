"""NumPy's functions where an argument, or the dtype that is asked for, is complex.

The overloads for real numbers would be wrong here, so a function that is not listed is refused.
Each overload here takes NumPy's function first, so that one can serve several.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import complex_pairs as pairs
from batchsim.compiler.lib.numpy.aliases import ArrayOrScalar, ShapeLike
from batchsim.compiler.lib.numpy.linalg import floats
from batchsim.compiler.lib.python import complex_numbers as numbers
from batchsim.compiler.lib.python.complex_numbers import apply, bilinear, joined, parts
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.refs import Ref

_LONGEST_TRANSFORM = 256  # A Fourier transform is done as a product with a square matrix.
_COMPLEX_NAMES = ("complex", "complex128", "complex64", "c16", "c8", "D")
_NUMBER_TYPES = (complex, np.complex128, np.complex64)

_Function = Callable[..., object]


def is_complex(value: object) -> bool:
    """Whether it is a complex number or array, or a sequence with one in it."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind == "c"
    if isinstance(value, Choice):
        return any(map(is_complex, value.options))
    if isinstance(value, ListRef) and not value.box:
        return is_complex(trace().heap[value].parts())
    if isinstance(value, tuple | list):
        return any(map(is_complex, value))
    kind = value.kind if isinstance(value, Ref) else type(value)
    return kind is numbers.ComplexArray or getattr(kind, "STANDS_FOR", kind) in _NUMBER_TYPES


def lifted(value: object) -> Any:
    """A complex constant as a `Complex` or `ComplexArray`. Any other value is returned as it is."""
    if isinstance(value, complex | np.ndarray | np.generic) and is_complex(value):
        return trace().call(joined, *trace().call(parts, value))
    return value


def applies(function: object, args: Sequence[object], keywords: dict[str, object]) -> bool:
    """Whether this calls a NumPy function that takes or makes complex numbers."""
    module = str(getattr(function, "__module__", ""))
    is_numpys = isinstance(function, np.ufunc) or module.startswith("numpy")
    if not is_numpys or isinstance(function, type):
        return False
    given = (*args, *keywords.values())
    return function in _FOURIER or any(map(_is_complex_dtype, given)) or is_complex(given)


def call(function: _Function, args: Sequence[Any], keywords: dict[str, object]) -> object:
    """Run the complex overload of `function`, or refuse if none takes these arguments."""
    now, options = trace(), dict(keywords)
    if _is_complex_dtype(options.get("dtype")):
        args = *args, options.pop("dtype")
    if function is np.astype and options.get("copy") is True:
        del options["copy"]
    if function is np.fft.rfft and is_complex(args):
        raise TypeError("rfft takes real numbers")
    if function in _MAKERS and len(args) == 2 and _is_complex_dtype(args[1]) and not options:
        return now.call(_MAKERS[function], function, args[0], np.finfo(args[1]).dtype)
    found, fewest, most = _OVERLOADS.get(function, (None, 1, 0))
    takes_options = found in (_linear, _of_several, _norm)
    if (
        fewest <= len(args) <= most
        and not any(map(_is_complex_dtype, args))
        and options.keys() <= ({"axis", "axes", "keepdims"} if takes_options else set())
    ):
        return now.call(found, function, *args, **options)
    raise Unsupported(
        f"compiled code cannot call {function.__name__} like this with complex numbers"
    )


def _is_complex_dtype(value: object) -> bool:
    if isinstance(value, np.dtype):
        return value.type in _NUMBER_TYPES
    return (
        value in _COMPLEX_NAMES
        if isinstance(value, str)
        else any(value is x for x in _NUMBER_TYPES)
    )


def _copied(_: object, z: object, dtype: np.dtype | None = None) -> Any:
    """Here and below, `dtype` is that of the parts."""
    a, b = parts(z)
    return joined(np.array(a, dtype), np.array(b, dtype))


def _as_array(_: object, z: Any, dtype: np.dtype | None = None) -> Any:
    is_ready = isinstance(z, np.ndarray) and z.dtype.kind == "c"
    return z if is_ready and (dtype is None or z.real.dtype == dtype) else _copied(_, z, dtype)


def _converted(_: object, z: object, dtype: np.dtype) -> Any:
    return _copied(_, z, dtype) if isinstance(z, np.ndarray) else _copied(_, z, dtype)[()]


def _filled(function: Callable[..., np.ndarray], shape: ShapeLike, dtype: np.dtype | None) -> Any:
    real = function(shape, dtype=dtype)
    return joined(real, np.zeros_like(real))


def _filled_like(
    function: Callable[..., np.ndarray], z: object, dtype: np.dtype | None = None
) -> Any:
    return _filled(function, parts(z)[0], dtype)


def _linear(function: _Function, z: object, *args: object, **options: object) -> Any:
    """For a function that can be applied to the real and imaginary parts separately."""
    a, b = parts(_as_array(function, z) if isinstance(z, complex) else z)
    return joined(function(a, *args, **options), function(b, *args, **options))


def _of_several(
    function: _Function, items: Iterable[object], *args: object, **options: object
) -> Any:
    """Like `_linear`, for a function that takes a sequence of arrays."""
    found = [parts(item) for item in items]
    return joined(*[function([pair[n] for pair in found], *args, **options) for n in range(2)])


def _where(_: object, condition: ArrayLike, z: ArrayLike, w: ArrayLike) -> Any:
    if np.iscomplexobj(condition):
        return np.where(~numbers.equal(condition, 0), z, w)
    (a, b), (c, d) = numbers.promoted(z, w)
    return joined(np.where(condition, a, c), np.where(condition, b, d))


def _solve(_: object, matrix: object, z: object) -> Any:
    """Solves the equivalent real system, which has twice as many unknowns."""
    (a, b), (c, d) = [[floats(part) for part in parts(x)] for x in (matrix, z)]
    if a.ndim != 2 or c.ndim not in (1, 2):
        raise Unsupported("compiled code can solve one complex system at a time")
    both = np.linalg.solve(np.block([[a, -b], [b, a]]), np.concatenate((c, d)))
    return joined(both[: len(a)].copy(), both[len(a) :].copy())


def _norm(_: object, z: object, **options: Any) -> ArrayOrScalar:
    return np.linalg.norm(numbers.absolute(z), **options)


def _angle(real: ArrayLike, imag: ArrayLike, deg: bool) -> ArrayOrScalar:
    return np.arctan2(imag, real) * (180 / np.pi) if deg else np.arctan2(imag, real)


def _fourier(function: Callable[..., np.ndarray], z: ArrayLike) -> Any:
    result = bilinear(np.matmul, z, _transform_matrix(function, np.shape(z)[-1]))
    return _as_array(function, result, floats(parts(z)[0]).dtype)


@intrinsic()
def _transform_matrix(function: Callable[..., np.ndarray], size: int) -> np.ndarray:
    if size > _LONGEST_TRANSFORM:
        raise Unsupported(f"compiled code can transform {_LONGEST_TRANSFORM} numbers at most")
    matrix = function(np.eye(size))
    matrix.flags.writeable = False
    return matrix


_FOURIER = (np.fft.fft, np.fft.ifft, np.fft.rfft)
# The overloads for a call with one argument and a complex dtype.
_MAKERS: dict[_Function, _Function] = {
    np.array: _copied,
    np.astype: _converted,
    np.asarray: _as_array,
}
_FILLERS: list[_Function] = [np.zeros, np.empty, np.ones, np.eye, np.identity]
_MAKERS |= dict.fromkeys(_FILLERS, _filled)
_MAKERS |= dict.fromkeys([np.zeros_like, np.empty_like, np.ones_like], _filled_like)
_OF_PAIRS = {
    getattr(np, name): getattr(pairs, name)
    for name in (
        "add",
        "subtract",
        "multiply",
        "divide",
        "power",
        "exp",
        "log",
        "sqrt",
        "sin",
        "cos",
    )
}
_UFUNCS: dict[np.ufunc, _Function] = {
    np.equal: numbers.equal,
    np.not_equal: lambda z, w: ~numbers.equal(z, w),
    np.absolute: numbers.absolute,
    np.conjugate: lambda z: numbers.conjugate(np.asarray(z)),
    np.square: lambda z: apply(pairs.multiply, z, z),
    np.isnan: lambda z: np.isnan(parts(z)[0]) | np.isnan(parts(z)[1]),
    np.isinf: lambda z: np.isinf(parts(z)[0]) | np.isinf(parts(z)[1]),
    np.isfinite: lambda z: np.isfinite(parts(z)[0]) & np.isfinite(parts(z)[1]),
}
_LINEAR: list[_Function] = [np.sum, np.mean, np.cumsum, np.trace, np.diag, np.diff]
_LINEAR += [np.reshape, np.ravel, np.transpose, np.flip, np.tile, np.repeat]
# Each overload, and the fewest and most arguments that it takes by position.
_OVERLOADS: dict[object, tuple[_Function, int, int]] = {
    **{ufunc: (lambda f, *args: _UFUNCS[f](*args), ufunc.nin, ufunc.nin) for ufunc in _UFUNCS},
    **{f: (_MAKERS[f], 1, 1) for f in (np.array, np.asarray, np.zeros_like, np.empty_like)},
    **{f: (lambda f, *args: apply(_OF_PAIRS[f], *args), f.nin, f.nin) for f in _OF_PAIRS},
    **dict.fromkeys(_LINEAR, (_linear, 1, 2)),
    **dict.fromkeys([np.matmul, np.dot, np.outer, np.kron], (bilinear, 2, 2)),
    **dict.fromkeys([np.concatenate, np.stack, np.hstack, np.vstack], (_of_several, 1, 2)),
    **dict.fromkeys(_FOURIER, (_fourier, 1, 1)),
    **dict.fromkeys([np.negative, np.positive], (_linear, 1, 1)),
    np.roll: (_linear, 2, 3),
    np.copy: (_copied, 1, 1),
    np.where: (_where, 3, 3),
    np.real: (lambda _, z: parts(z)[0], 1, 1),
    np.imag: (lambda _, z: parts(z)[1], 1, 1),
    np.shape: (lambda _, z: np.shape(parts(z)[0]), 1, 1),
    np.ndim: (lambda _, z: np.ndim(parts(z)[0]), 1, 1),
    np.size: (lambda _, z: np.size(parts(z)[0]), 1, 1),
    np.angle: (lambda _, z, deg=False: _angle(*parts(z), deg), 1, 2),
    np.iscomplex: (lambda _, z: np.not_equal(parts(z)[1], 0), 1, 1),
    np.isreal: (lambda _, z: parts(z)[1] == 0, 1, 1),
    np.iscomplexobj: (lambda _, z: True, 1, 1),
    np.isrealobj: (lambda _, z: False, 1, 1),
    np.vdot: (lambda _, z, w: bilinear(np.vdot, numbers.conjugate(z), w), 2, 2),
    np.linalg.norm: (_norm, 1, 1),
    np.linalg.solve: (_solve, 2, 2),
    np.linalg.inv: (lambda _, z: _solve(_, z, np.eye(len(z), dtype=parts(z)[0].dtype)), 1, 1),
}

# The same questions, of real numbers.
overload(np.angle)(lambda z, deg=False: _angle(np.asarray(z), 0, deg))
overload(np.iscomplex)(lambda x: np.zeros(np.shape(x), bool)[()])
overload(np.isreal)(lambda x: np.imag(x) == 0)
overload(np.iscomplexobj)(lambda x: False)
overload(np.isrealobj)(lambda x: True)
