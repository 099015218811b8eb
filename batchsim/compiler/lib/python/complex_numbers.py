"""Complex numbers and arrays that depend on the lane, each as a pair of real parts.

The parts' type gives that of the whole: Python's floats make a `complex`, and float32 a complex64.
So NumPy's promotion of the parts is its promotion of complex numbers. All of this is plain Python
that the interpreter runs.
"""

import cmath
import functools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import complex_pairs as pairs
from batchsim.compiler.lib.complex_pairs import Pair
from batchsim.compiler.lib.registry import converts, overload

_MIXES_REALS = sys.version_info >= (3, 14)  # Before, a real operand was first made complex.


def joined(real: Any, imag: Any) -> Any:
    """A complex number or array, from parts of one shape and type. An array shares their memory."""
    if isinstance(real, np.ndarray):
        return ComplexArray(real, imag)
    if isinstance(real, np.generic):
        return (Complex64 if isinstance(real, np.float32) else Complex128)(real, imag)
    return Complex(real, imag)


def parts(z: Any) -> Pair:
    """(real, imaginary) of a number, an array or nested sequences, whether complex or not."""
    if isinstance(z, tuple | list):
        found = [parts(item) for item in z]
        return np.array([real for real, _ in found]), np.array([imag for _, imag in found])
    if isinstance(z, np.ndarray) and z.dtype.kind != "c":
        return z, np.zeros_like(z)
    return z.real, z.imag


def promoted(*operands: object) -> tuple[Pair, ...]:
    """The parts of each, in the type that NumPy computes in."""
    found = tuple([parts(z) for z in operands])
    dtype = np.result_type(*[real for real, _ in found], 1.0)
    return tuple([(np.asarray(a, dtype)[()], np.asarray(b, dtype)[()]) for a, b in found])


def apply(function: Callable[..., Pair], *operands: object) -> Any:
    """One of the functions of pairs, as a ufunc."""
    if function is pairs.power and isinstance(n := operands[1], int | np.integer):
        return joined(*pairs.whole_power(promoted(*operands)[0], int(n)))
    return joined(*function(*promoted(*operands)))


def bilinear(product: Callable[..., Any], z: object, w: object) -> Any:
    """Extend a `product` of real operands, such as `np.matmul`, to complex ones."""
    (a, b), (c, d) = parts(z), parts(w)
    return joined(product(a, c) - product(b, d), product(a, d) + product(b, c))


def equal(z: object, w: object) -> Any:
    (a, b), (c, d) = promoted(z, w)
    return (a == c) & (b == d)


def absolute(z: object) -> Any:
    return np.hypot(*parts(z))


def conjugate(z: object) -> Any:
    a, b = parts(z)
    return joined(+a, -b)


def _is_pythons(x: object) -> bool:
    return isinstance(x, int | float | complex) and not isinstance(x, np.generic)


def _operate(function: Callable[..., Pair], z: Any, w: Any) -> Any:
    """A binary operator. To Python's complex, a float64 on its right is a float like any other."""
    if _is_pythons(z) and (_is_pythons(w) or (isinstance(z, complex) and isinstance(w, float))):
        return _as_python_does(function, z, w)
    for x, other in ((z, w), (w, z)):
        is_sequence = isinstance(x, tuple | list) and not _is_pythons(other)
        if not is_sequence and not isinstance(x, int | float | complex | np.generic | np.ndarray):
            return NotImplemented
    return apply(function, z, w)


def _as_python_does(function: Callable[..., Pair], z: Any, w: Any) -> "Complex":
    if function is pairs.divide and not w:
        raise ZeroDivisionError("complex division by zero")
    if function is pairs.power and not z and (w.imag != 0 or w.real < 0):
        raise ZeroDivisionError("zero to a negative or complex power")
    if _MIXES_REALS and function is not pairs.power:
        return Complex(*_mixed(function, z, w))
    result = apply(function, z, w)
    if function is pairs.power and cmath.isinf(result):
        raise OverflowError("complex exponentiation")
    return Complex(result.real, result.imag)


def _mixed(function: Callable[..., Pair], z: object, w: object) -> Pair:
    """As in C, a real operand has no imaginary part, not even a zero."""
    (a, b), (c, d) = promoted(z, w)
    if not isinstance(w, complex):
        if function is pairs.add or function is pairs.subtract:
            return function((a, b), (c, d))[0], b
        return (a * c, b * c) if function is pairs.multiply else (a / c, b / c)
    if isinstance(z, complex):
        return function((a, b), (c, d))
    return (a * c, a * d) if function is pairs.multiply else function((a, -b), (c, d))


class _Arithmetic:
    """What complex numbers and complex arrays share."""

    def __init__(self, real: Any, imag: Any) -> None:
        self._real, self._imag = real, imag

    real = property(lambda self: self._real)
    imag = property(lambda self: self._imag)

    def __add__(self, other: object) -> Any:
        return _operate(pairs.add, self, other)

    def __sub__(self, other: object) -> Any:
        return _operate(pairs.subtract, self, other)

    def __mul__(self, other: object) -> Any:
        return _operate(pairs.multiply, self, other)

    def __truediv__(self, other: object) -> Any:
        return _operate(pairs.divide, self, other)

    def __pow__(self, other: object) -> Any:
        return _operate(pairs.power, self, other)

    def __radd__(self, other: object) -> Any:
        return _operate(pairs.add, other, self)

    def __rsub__(self, other: object) -> Any:
        return _operate(pairs.subtract, other, self)

    def __rmul__(self, other: object) -> Any:
        return _operate(pairs.multiply, other, self)

    def __rtruediv__(self, other: object) -> Any:
        return _operate(pairs.divide, other, self)

    def __rpow__(self, other: object) -> Any:
        return _operate(pairs.power, other, self)

    def __neg__(self) -> Any:
        return joined(-self.real, -self.imag)

    def __pos__(self) -> Any:
        return joined(+self.real, +self.imag)

    def __eq__(self, other: Any) -> Any:
        if _is_pythons(self) and (_is_pythons(other) or isinstance(other, float)):
            return bool(self.real == other.real and self.imag == other.imag)
        if isinstance(other, tuple | list) and _is_pythons(self):
            return False
        kinds = int | float | complex | np.generic | np.ndarray | tuple | list
        return equal(self, other) if isinstance(other, kinds) else NotImplemented

    def __ne__(self, other: object) -> Any:
        same = self.__eq__(other)
        return same if same is NotImplemented else not same if isinstance(same, bool) else ~same

    def __bool__(self) -> bool:
        return bool(self.real) | bool(self.imag)

    __abs__, conjugate = absolute, conjugate


class Complex(_Arithmetic):
    STANDS_FOR: type = complex

    def __init__(self, real: float, imag: float) -> None:
        self._real, self._imag = float(real), float(imag)

    def __abs__(self) -> float:
        size = float(absolute(self))
        if math.isinf(size) and math.isfinite(self.real) and math.isfinite(self.imag):
            raise OverflowError("absolute value too large")
        return size


class Complex128(_Arithmetic):
    STANDS_FOR: type = np.complex128
    dtype: np.dtype = np.dtype(np.complex128)
    shape, ndim, size, conj = (), 0, 1, conjugate

    def item(self) -> Complex:
        return Complex(self.real, self.imag)

    def astype(self: Any, dtype: DTypeLike) -> object:
        return np.astype(np.array(self), dtype)[()]


class Complex64(Complex128):
    STANDS_FOR = np.complex64
    dtype = np.dtype(np.complex64)


def _fill(part: np.ndarray, value: ArrayLike) -> None:
    part[...] = value


class ComplexArray(_Arithmetic):
    STANDS_FOR = np.ndarray

    real = property(lambda self: self._real, lambda self, value: _fill(self._real, value))
    imag = property(lambda self: self._imag, lambda self, value: _fill(self._imag, value))
    dtype = property(lambda self: np.result_type(self.real.dtype, np.complex64))
    shape = property(lambda self: self.real.shape)
    ndim = property(lambda self: self.real.ndim)
    size = property(lambda self: self.real.size)
    T = property(lambda self: ComplexArray(self.real.T, self.imag.T))

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator[object]:
        return (self[index] for index in range(len(self)))

    def __contains__(self, item: object) -> bool:
        return bool(np.any(self == item))

    def __getitem__(self, key: object) -> Any:
        return joined(self.real[key], self.imag[key])

    def __setitem__(self, key: object, value: object) -> None:
        # Either part may be a view of the other.
        real, imag = [np.array(part, self.real.dtype)[()] for part in parts(value)]
        self.real[key], self.imag[key] = real, imag

    def __matmul__(self, other: object) -> Any:
        return bilinear(np.matmul, self, other)

    def __rmatmul__(self, other: object) -> Any:
        return bilinear(np.matmul, other, self)

    def _become(self, value: Any) -> "ComplexArray":
        if value.shape != self.shape:
            raise ValueError("the result of an operation in place must have the array's shape")
        self[...] = value
        return self

    def __iadd__(self, other: object) -> "ComplexArray":
        return self._become(self + other)

    def __isub__(self, other: object) -> "ComplexArray":
        return self._become(self - other)

    def __imul__(self, other: object) -> "ComplexArray":
        return self._become(self * other)

    def __itruediv__(self, other: object) -> "ComplexArray":
        return self._become(self / other)

    def __ipow__(self, other: object) -> "ComplexArray":
        return self._become(self**other)

    def __imatmul__(self, other: object) -> "ComplexArray":
        return self._become(self @ other)

    def copy(self) -> "ComplexArray":
        return ComplexArray(self.real.copy(), self.imag.copy())

    def reshape(self, *shape: object) -> "ComplexArray":
        return ComplexArray(self.real.reshape(*shape), self.imag.reshape(*shape))

    def flatten(self) -> "ComplexArray":
        return ComplexArray(self.real.flatten(), self.imag.flatten())

    def astype(self: Any, dtype: DTypeLike) -> object:
        return np.astype(self, dtype)

    def ravel(self: Any) -> object:
        return np.ravel(self)

    def sum(self: Any, *args: Any, **options: Any) -> Any:
        return np.sum(self, *args, **options)

    def mean(self: Any, *args: Any, **options: Any) -> Any:
        return np.mean(self, *args, **options)

    def dot(self: Any, other: ArrayLike) -> object:
        return np.dot(self, other)

    conj = conjugate


def _of_number(z: Any) -> dict[str, Any]:
    return {"_real": z.real, "_imag": z.imag}


def _of_array(z: np.ndarray) -> dict[str, Any]:
    if isinstance(z.base, np.ndarray) and z.base.size != z.size:
        raise Unsupported("it is a part of a complex array: copy it")
    return {"_real": z.real.copy(), "_imag": z.imag.copy()}


def _remade_array(own: dict[str, Any]) -> np.ndarray:
    z = np.empty(own["_real"].shape, np.result_type(own["_real"], np.complex64))
    z.real, z.imag = own["_real"], own["_imag"]
    return z


def _remade_number(kind: type, own: dict[str, Any]) -> Any:
    return kind(complex(own["_real"], own["_imag"]))


for _kind in (Complex, Complex128, Complex64):
    converts(
        _kind.STANDS_FOR, _kind, _of_number, functools.partial(_remade_number, _kind.STANDS_FOR)
    )
for _dtypes in (np.dtypes.Complex128DType, np.dtypes.Complex64DType):
    converts(_dtypes, ComplexArray, _of_array, _remade_array)


def _number(z: Any) -> Any:
    """An argument of `complex` or of a function in `cmath`."""
    if isinstance(z, tuple | list) or (isinstance(z, np.ndarray) and z.ndim):
        raise TypeError("a number is needed here, not a sequence")
    return z[()] if isinstance(z, np.ndarray) else z


@overload(complex)
def _complex(real: Any = 0.0, imag: Any = None) -> Complex:
    a, b = [float(part) for part in parts(_number(real))]
    if imag is None:
        return Complex(a, b)
    c, d = [float(part) for part in parts(_number(imag))]
    return Complex(a - d, b + c if isinstance(real, complex) else c)


def _numpys(dtype: type, z: object) -> Any:
    return joined(*[np.array(part, dtype)[()] for part in parts(z)])


def _checked(function: Callable[[Pair], Pair], z: Any, /) -> Complex:
    """A function in `cmath` raises where it would turn a number into NaN or an infinity."""
    z = complex(_number(z))
    result: Any = Complex(*function(promoted(z)[0]))
    if (cmath.isnan(result) and not cmath.isnan(z)) or (function is pairs.log and not z):
        raise ValueError("math domain error")
    if cmath.isinf(result) and cmath.isfinite(z):
        raise OverflowError("math range error")
    return result


@overload(cmath.rect)
def _rect(r: float, phi: float, /) -> Complex:
    if math.isinf(phi) and r != 0 and not math.isnan(r):
        raise ValueError("math domain error")
    size, angle = np.float64(float(r)), np.float64(float(phi))
    real = size if math.isinf(r) and math.isnan(phi) else pairs.times(size, np.cos(angle))
    return Complex(real, pairs.times(size, np.sin(angle)))


overload(np.complex128)(lambda z=0.0, /: _numpys(np.float64, z))
overload(np.complex64)(lambda z=0.0, /: _numpys(np.float32, z))
overload(cmath.phase)(lambda z, /: math.atan2(_number(z).imag, z.real))
overload(cmath.polar)(lambda z, /: (abs(complex(z)), cmath.phase(z)))
overload(cmath.isnan)(lambda z, /: math.isnan(_number(z).real) or math.isnan(z.imag))
overload(cmath.isinf)(lambda z, /: math.isinf(_number(z).real) or math.isinf(z.imag))
overload(cmath.isfinite)(lambda z, /: math.isfinite(_number(z).real) and math.isfinite(z.imag))
for _function in (pairs.exp, pairs.log, pairs.sqrt, pairs.sin, pairs.cos):
    overload(getattr(cmath, _function.__name__))(lambda z, /, *, _f=_function: _checked(_f, z))
