"""Twins of `complex` and `cmath`."""

import cmath
import math
from typing import Any

import numpy as np

from batchsim.engine.rules.library.registry import twin


class Complex:
    """A complex number whose parts depend on the lane."""

    STANDS_FOR = complex

    def __init__(self, real: Any = 0.0, imag: Any = 0.0) -> None:
        self.real, self.imag = float(real.real) - imag.imag, float(imag.real) + real.imag

    def __add__(self, other: Any) -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __mul__(self, other: Any) -> "Complex":
        real = self.real * other.real - self.imag * other.imag
        return Complex(real, self.real * other.imag + self.imag * other.real)

    def __rtruediv__(self, other: Any) -> "Complex":
        return self.conjugate() * other * (1 / (self.real * self.real + self.imag * self.imag))

    def __truediv__(self, other: Any) -> "Complex":
        return Complex(other).__rtruediv__(self)

    def __sub__(self, other: Any) -> "Complex":
        return self + -other

    def __rsub__(self, other: Any) -> "Complex":
        return -self + other

    def __neg__(self) -> "Complex":
        return Complex(-self.real, -self.imag)

    def __pow__(self, exponent: float) -> Any:
        return cmath.rect(abs(self) ** exponent, cmath.phase(self) * exponent)  # type: ignore[arg-type]

    def __abs__(self) -> float:
        return math.hypot(self.real, self.imag)

    def __bool__(self) -> bool:
        return bool(self.real or self.imag)

    def __eq__(self, other: Any) -> bool:
        return self.real == other.real and self.imag == other.imag

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)

    __radd__, __rmul__ = __add__, __mul__


twin(complex)(Complex)
twin(cmath.rect)(lambda r, phi: Complex(r * math.cos(phi), r * math.sin(phi)))
twin(cmath.phase, np.angle)(lambda z: np.arctan2(z.imag, z.real))
twin(cmath.polar)(lambda z: (abs(z), cmath.phase(z)))
twin(cmath.exp)(lambda z: cmath.rect(math.exp(z.real), z.imag))
twin(cmath.log)(lambda z: Complex(math.log(abs(z)), cmath.phase(z)))
twin(cmath.sqrt)(lambda z: Complex(z) ** 0.5)
COMPLEX_UFUNCS = {np.exp: cmath.exp, np.log: cmath.log, np.sqrt: cmath.sqrt, np.absolute: abs}
