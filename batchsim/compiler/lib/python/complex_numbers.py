"""Complex numbers and arrays that depend on the lane, each as a pair of real parts."""

import cmath
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from batchsim.compiler.lib.registry import overload


def joined(real: Any, imag: Any) -> Any:
    """From parts of one shape, which it shares."""
    return ComplexArray(real, imag) if isinstance(real, np.ndarray) else Complex(real, imag)


def parts(z: Any) -> tuple[Any, Any]:
    """Of a number, an array or nested sequences, whether complex or not."""
    if isinstance(z, tuple | list):
        pairs = [parts(item) for item in z]
        return np.array([real for real, _ in pairs]), np.array([imag for _, imag in pairs])
    if isinstance(z, np.ndarray):
        real = np.asarray(z.real, float)  # Both parts are to have one order in memory.
        return real, np.asarray(z.imag, float) if z.dtype.kind == "c" else np.isnan(real) * 0.0
    return np.float64(z.real), np.float64(z.imag)


def bilinear(product: Any, z: Any, w: Any) -> Any:
    (a, b), (c, d) = parts(z), parts(w)
    return joined(product(a, c) - product(b, d), product(a, d) + product(b, c))


def add(z: Any, w: Any) -> Any:
    (a, b), (c, d) = parts(z), parts(w)
    return joined(a + c, b + d)


def subtract(z: Any, w: Any) -> Any:
    (a, b), (c, d) = parts(z), parts(w)
    return joined(a - c, b - d)


def divide(z: Any, w: Any) -> Any:
    (a, b), (c, d) = parts(z), parts(w)
    scale = np.maximum(np.abs(c), np.abs(d))  # The squares could overflow.
    c, d = np.where(scale == 0, 1.0, c / scale), np.where(scale == 0, 0.0, d / scale)
    size = (c * c + d * d) * scale
    return joined((a * c + b * d) / size, (b * c - a * d) / size)


def equal(z: Any, w: Any) -> Any:
    (a, b), (c, d) = parts(z), parts(w)
    return (a == c) & (b == d)


def absolute(z: Any) -> Any:
    return np.hypot(*parts(z))


def angle(z: Any) -> Any:
    return np.arctan2(*parts(z)[::-1])


def conjugate(z: Any) -> Any:
    a, b = parts(z)
    return joined(+a, -b)


def exp(z: Any) -> Any:
    a, b = parts(z)
    return joined(np.exp(a) * np.cos(b), np.where(b == 0, b, np.exp(a) * np.sin(b))[()])


def log(z: Any) -> Any:
    return joined(np.log(absolute(z)), angle(z))


def sqrt(z: Any) -> Any:
    a, b = parts(z)
    large = np.sqrt((absolute(z) + np.abs(a)) / 2)
    small = np.abs(b) / np.maximum(2 * large, 5e-324)
    return joined(np.where(a < 0, small, large)[()], np.copysign(np.where(a < 0, large, small), b))


def sin(z: Any) -> Any:
    a, b = parts(z)
    return joined(np.sin(a) * np.cosh(b), np.cos(a) * np.sinh(b))


def cos(z: Any) -> Any:
    a, b = parts(z)
    return joined(np.cos(a) * np.cosh(b), -np.sin(a) * np.sinh(b))


def power(z: Any, exponent: Any) -> Any:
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


def _fill(part: np.ndarray, value: Any) -> None:
    part[...] = value


class _Arithmetic:
    real: Any
    imag: Any

    def __add__(self, other: Any) -> Any:
        return add(self, other)

    def __sub__(self, other: Any) -> Any:
        return subtract(self, other)

    def __truediv__(self, other: Any) -> Any:
        return divide(self, other)

    def __pow__(self, other: Any) -> Any:
        return power(self, other)

    def __mul__(self, other: Any) -> Any:
        return bilinear(np.multiply, self, other)

    def __rsub__(self, other: Any) -> Any:
        return subtract(other, self)

    def __rtruediv__(self, other: Any) -> Any:
        return divide(other, self)

    def __rpow__(self, other: Any) -> Any:
        return power(other, self)

    def __neg__(self) -> Any:
        return joined(-self.real, -self.imag)

    __radd__, __rmul__ = __add__, __mul__
    conj = conjugate = conjugate


class Complex(_Arithmetic):
    STANDS_FOR = complex

    def __init__(self, real: Any, imag: Any) -> None:
        self.real, self.imag = float(real), float(imag)

    def __abs__(self) -> float:
        return math.hypot(self.real, self.imag)

    def __bool__(self) -> bool:
        return bool(self.real or self.imag)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return equal(self, other)
        is_number = isinstance(other, int | float | complex | np.number)
        return is_number and bool(equal(self, other))

    def __ne__(self, other: Any) -> Any:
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

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return joined(self.real[key], self.imag[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        real, imag = parts(value)
        self.real[key], self.imag[key] = +real, +imag  # Either may be a view of the other.

    def __matmul__(self, other: Any) -> Any:
        return bilinear(np.matmul, self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return bilinear(np.matmul, other, self)

    def __ne__(self, other: Any) -> Any:
        return ~equal(self, other)

    def _become(self, value: Any) -> "ComplexArray":
        self[...] = value
        return self

    def __iadd__(self, other: Any) -> "ComplexArray":
        return self._become(self + other)

    def __isub__(self, other: Any) -> "ComplexArray":
        return self._become(self - other)

    def __imul__(self, other: Any) -> "ComplexArray":
        return self._become(self * other)

    def __itruediv__(self, other: Any) -> "ComplexArray":
        return self._become(self / other)

    def __ipow__(self, other: Any) -> "ComplexArray":
        return self._become(self**other)

    def __imatmul__(self, other: Any) -> "ComplexArray":
        return self._become(self @ other)

    def copy(self) -> "ComplexArray":
        return ComplexArray(self.real.copy(), self.imag.copy())

    def reshape(self, *shape: Any) -> "ComplexArray":
        return ComplexArray(self.real.reshape(*shape), self.imag.reshape(*shape))

    def flatten(self) -> "ComplexArray":
        return self.reshape(-1).copy()

    def ravel(self: Any) -> Any:
        return np.ravel(self)

    def sum(self: Any, *args: Any, **options: Any) -> Any:
        return np.sum(self, *args, **options)

    def mean(self: Any, *args: Any, **options: Any) -> Any:
        return np.mean(self, *args, **options)

    def dot(self: Any, other: Any) -> Any:
        return np.dot(self, other)

    __abs__, __eq__ = absolute, equal


@overload(complex, np.complex128)
def _complex(real: Any = 0.0, imag: Any = None) -> Complex:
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
