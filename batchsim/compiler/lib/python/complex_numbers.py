"""Complex numbers and arrays that depend on the lane, each as a pair of real parts.

All of this is plain Python that the interpreter runs.
"""

import cmath
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.compiler.lib.registry import overload


def joined(real: Any, imag: Any) -> "Complex | ComplexArray":
    """A complex number or array, from parts of one shape. An array shares their memory."""
    return ComplexArray(real, imag) if isinstance(real, np.ndarray) else Complex(real, imag)


def parts(z: Any) -> tuple[Any, Any]:
    """(real, imaginary) of a number, an array or nested sequences, whether complex or not."""
    if isinstance(z, tuple | list):
        pairs = [parts(item) for item in z]
        return np.array([real for real, _ in pairs]), np.array([imag for _, imag in pairs])
    if isinstance(z, np.ndarray):
        real = np.asarray(z.real, float)
        # `isnan(real) * 0.0` makes zeros that have the same order in memory as `real`.
        return real, np.asarray(z.imag, float) if z.dtype.kind == "c" else np.isnan(real) * 0.0
    return np.float64(z.real), np.float64(z.imag)


def bilinear(product: Callable[..., Any], z: object, w: object) -> "Complex | ComplexArray":
    """Extend a `product` of real operands, such as `np.matmul`, to complex ones."""
    (a, b), (c, d) = parts(z), parts(w)
    return joined(product(a, c) - product(b, d), product(a, d) + product(b, c))


def add(z: object, w: object) -> "Complex | ComplexArray":
    (a, b), (c, d) = parts(z), parts(w)
    return joined(a + c, b + d)


def subtract(z: object, w: object) -> "Complex | ComplexArray":
    (a, b), (c, d) = parts(z), parts(w)
    return joined(a - c, b - d)


def divide(z: object, w: object) -> "Complex | ComplexArray":
    (a, b), (c, d) = parts(z), parts(w)
    scale = np.maximum(np.abs(c), np.abs(d))  # The squares could overflow.
    c, d = np.where(scale == 0, 1.0, c / scale), np.where(scale == 0, 0.0, d / scale)
    size = (c * c + d * d) * scale
    return joined((a * c + b * d) / size, (b * c - a * d) / size)


def equal(z: object, w: object) -> Any:
    (a, b), (c, d) = parts(z), parts(w)
    return (a == c) & (b == d)


def absolute(z: object) -> Any:
    return np.hypot(*parts(z))


def angle(z: object) -> Any:
    return np.arctan2(*parts(z)[::-1])


def conjugate(z: object) -> "Complex | ComplexArray":
    a, b = parts(z)
    return joined(+a, -b)


def exp(z: object) -> "Complex | ComplexArray":
    a, b = parts(z)
    return joined(np.exp(a) * np.cos(b), np.where(b == 0, b, np.exp(a) * np.sin(b))[()])


def log(z: object) -> "Complex | ComplexArray":
    return joined(np.log(absolute(z)), angle(z))


def sqrt(z: object) -> "Complex | ComplexArray":
    a, b = parts(z)
    large = np.sqrt((absolute(z) + np.abs(a)) / 2)
    small = np.abs(b) / np.maximum(2 * large, 5e-324)
    return joined(np.where(a < 0, small, large)[()], np.copysign(np.where(a < 0, large, small), b))


def sin(z: object) -> "Complex | ComplexArray":
    a, b = parts(z)
    return joined(np.sin(a) * np.cosh(b), np.cos(a) * np.sinh(b))


def cos(z: object) -> "Complex | ComplexArray":
    a, b = parts(z)
    return joined(np.cos(a) * np.cosh(b), -np.sin(a) * np.sinh(b))


def power(z: object, exponent: object) -> "Complex | ComplexArray":
    if isinstance(exponent, int | np.integer):  # By squaring, which keeps `1j ** 2` exact.
        a, b = parts(z)
        result, base = joined(np.ones_like(a)[()], np.zeros_like(a)[()]), joined(a, b)
        left = abs(int(exponent))
        while left:
            result, base, left = result * base if left & 1 else result, base * base, left >> 1
        return divide(1.0, result) if exponent < 0 else result
    a, b = parts(exp(log(z) * exponent))
    is_zero = equal(z, 0) & ((parts(exponent)[0] > 0) | equal(exponent, 0))
    return joined(np.where(is_zero, equal(exponent, 0), a)[()], np.where(is_zero, 0.0, b)[()])


def _fill(part: np.ndarray, value: ArrayLike) -> None:
    part[...] = value


class _Arithmetic:
    """The operators that complex numbers and complex arrays share."""

    real: Any
    imag: Any

    def __add__(self, other: object) -> "Complex | ComplexArray":
        return add(self, other)

    def __sub__(self, other: object) -> "Complex | ComplexArray":
        return subtract(self, other)

    def __truediv__(self, other: object) -> "Complex | ComplexArray":
        return divide(self, other)

    def __pow__(self, other: object) -> "Complex | ComplexArray":
        return power(self, other)

    def __mul__(self, other: object) -> "Complex | ComplexArray":
        return bilinear(np.multiply, self, other)

    def __rsub__(self, other: object) -> "Complex | ComplexArray":
        return subtract(other, self)

    def __rtruediv__(self, other: object) -> "Complex | ComplexArray":
        return divide(other, self)

    def __rpow__(self, other: object) -> "Complex | ComplexArray":
        return power(other, self)

    def __neg__(self) -> "Complex | ComplexArray":
        return joined(-self.real, -self.imag)

    __radd__, __rmul__ = __add__, __mul__
    conj = conjugate = conjugate


class Complex(_Arithmetic):
    STANDS_FOR = complex

    def __init__(self, real: float, imag: float) -> None:
        self.real, self.imag = float(real), float(imag)

    def __abs__(self) -> float:
        return math.hypot(self.real, self.imag)

    def __bool__(self) -> bool:
        return bool(self.real or self.imag)

    def __eq__(self, other: object) -> Any:
        if isinstance(other, np.ndarray):
            return equal(self, other)
        is_number = isinstance(other, int | float | complex | np.number)
        return is_number and bool(equal(self, other))

    def __ne__(self, other: object) -> Any:
        return ~equal(self, other) if isinstance(other, np.ndarray) else not self == other


class ComplexArray(_Arithmetic):
    STANDS_FOR = np.ndarray
    dtype = np.dtype(complex)

    def __init__(self, real: np.ndarray, imag: np.ndarray) -> None:
        self._real, self._imag = real, imag

    real = property(lambda self: self._real, lambda self, value: _fill(self._real, value))
    imag = property(lambda self: self._imag, lambda self, value: _fill(self._imag, value))
    shape = property(lambda self: self.real.shape)
    ndim = property(lambda self: self.real.ndim)
    size = property(lambda self: self.real.size)
    T = property(lambda self: ComplexArray(self.real.T, self.imag.T))

    def __len__(self) -> int:
        return len(self.real)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __iter__(self) -> Iterator[object]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: object) -> "Complex | ComplexArray":
        return joined(self.real[key], self.imag[key])

    def __setitem__(self, key: object, value: object) -> None:
        real, imag = parts(value)
        self.real[key], self.imag[key] = +real, +imag  # Either may be a view of the other.

    def __matmul__(self, other: object) -> "Complex | ComplexArray":
        return bilinear(np.matmul, self, other)

    def __rmatmul__(self, other: object) -> "Complex | ComplexArray":
        return bilinear(np.matmul, other, self)

    def __ne__(self, other: object) -> Any:
        return ~equal(self, other)

    def _become(self, value: object) -> "ComplexArray":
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
        return self.reshape(-1).copy()

    def ravel(self: Any) -> object:
        return np.ravel(self)

    def sum(self: Any, *args: Any, **options: Any) -> Any:
        return np.sum(self, *args, **options)

    def mean(self: Any, *args: Any, **options: Any) -> Any:
        return np.mean(self, *args, **options)

    def dot(self: Any, other: ArrayLike) -> object:
        return np.dot(self, other)

    __abs__, __eq__ = absolute, equal


@overload(complex, np.complex128)
def _complex(real: object = 0.0, imag: object = None) -> Complex:
    a, b = parts(real)
    if imag is None:
        return Complex(a, b)
    c, d = parts(imag)
    return Complex(a - d, b + c if isinstance(real, complex) else c)


overload(cmath.rect)(lambda r, phi: Complex(r * math.cos(phi), r * math.sin(phi)))
overload(cmath.phase)(lambda z: float(angle(z)))
overload(cmath.polar)(lambda z: (abs(z), cmath.phase(z)))
overload(cmath.isnan)(lambda z: math.isnan(z.real) or math.isnan(z.imag))
overload(cmath.isinf)(lambda z: math.isinf(z.real) or math.isinf(z.imag))
overload(cmath.isfinite)(lambda z: math.isfinite(z.real) and math.isfinite(z.imag))
overload(cmath.log)(lambda z: Complex(math.log(abs(z)), cmath.phase(z)))
overload(np.angle)(angle)
for _function in (exp, sqrt, sin, cos):
    overload(getattr(cmath, _function.__name__))(_function)
