"""The stand-in for `np.polynomial.Polynomial`."""

from typing import Any

import numpy as np
from numpy.polynomial import Polynomial, polynomial, polyutils
from numpy.typing import ArrayLike

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import stand_ins
from batchsim.compiler.lib.registry import overload

_ONLY_FLOATS = "compiled code needs a Polynomial's coefficients to be float64 or integers"
_ROOTS_ARE_COMPLEX = polynomial.polyroots([-1, 0, 1]).dtype.kind == "c"  # Even if all are real.


def _interval(ends: ArrayLike | None) -> np.ndarray:
    if (interval := np.array((-1, 1) if ends is None else ends, float)).shape != (2,):
        raise ValueError("a domain or a window has two ends")
    return interval


@overload(Polynomial, folds=False)
class _Polynomial:
    STANDS_FOR = Polynomial

    def __init__(
        self, coef: ArrayLike, domain: ArrayLike | None = None, window: ArrayLike | None = None
    ) -> None:
        given = np.array(coef, ndmin=1)
        if given.dtype != float and given.dtype.kind not in "iu":
            raise Unsupported(_ONLY_FLOATS)
        if given.ndim != 1 or not given.size:
            raise ValueError("coefficients must be a vector of numbers, and at least one")
        self._coef = given.astype(float)
        self._domain, self._window = _interval(domain), _interval(window)

    coef = property(lambda self: self._coef)
    domain = property(lambda self: self._domain)
    window = property(lambda self: self._window)

    def degree(self) -> int:
        return len(self._coef) - 1

    def mapparms(self) -> tuple[Any, Any]:
        return _mapping(self._domain, self._window)

    def __call__(self, arg: Any) -> Any:
        offset, scale = self.mapparms()
        return polynomial.polyval(offset + scale * np.asarray(arg), self._coef)

    def deriv(self, m: int = 1) -> "_Polynomial":
        if m < 0:
            raise ValueError("The order of derivation must be non-negative")
        coef = self._coef
        for _ in range(m):
            scaled = coef * self.mapparms()[1]
            coef = scaled[1:] * np.arange(1, len(coef)) if len(coef) > 1 else coef * 0
        return _Polynomial(coef, self._domain, self._window)

    def roots(self) -> np.ndarray:
        """In order."""
        if len(self._coef) > 3:
            raise Unsupported("compiled code can find a Polynomial's roots only up to degree 2")
        coef = polyutils.trimseq(self._coef)
        offset, scale = _mapping(self._window, self._domain)
        if len(coef) <= 2:
            return offset + scale * (-coef[:-1] / coef[-1])
        product, middle = coef[0] / coef[2], -coef[1] / coef[2] / 2
        if not np.isfinite(gap := middle * middle - product):
            raise np.linalg.LinAlgError("Array must not contain infs or NaNs")
        if gap < 0:
            return offset + scale * (middle + 1j * np.sqrt(-gap) * np.array([-1.0, 1.0]))
        far = middle + np.copysign(np.sqrt(gap), middle)  # The other would lose digits this way.
        roots = offset + scale * np.sort(np.array([far, product / far if far else far]))
        return roots + 0j if _ROOTS_ARE_COMPLEX else roots


def _mapping(old: np.ndarray, new: np.ndarray) -> tuple[Any, Any]:
    """The offset and scale that take one interval to another."""
    length = old[1] - old[0]
    return (old[1] * new[0] - old[0] * new[1]) / length, (new[1] - new[0]) / length


def _attributes_of(real: Any) -> dict[str, Any]:
    if any(x.dtype != float for x in (real.coef, real.domain, real.window)):
        raise Unsupported(_ONLY_FLOATS)
    return {f"_{name}": getattr(real, name).copy() for name in ("coef", "domain", "window")}


def _remade(own: dict[str, Any]) -> Polynomial:
    return Polynomial(own["_coef"], own["_domain"], own["_window"])


stand_ins.register(Polynomial, _Polynomial, _attributes_of, _remade)
