"""The stand-in for one `Rotation` of `scipy.spatial.transform`. It is a unit quaternion."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import stand_ins
from batchsim.compiler.lib.registry import intrinsic, overload

_ONLY_ONE = "compiled code can use only a single Rotation, not a stack of them"
_LOCKED = 1e-7  # How near the middle Euler angle must be to its limit for the others to merge.


def _single(value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(value, float)
    if array.ndim > len(shape):
        raise Unsupported(_ONLY_ONE)
    if array.shape != shape:
        raise ValueError(f"a rotation needs an array of shape {shape} here")
    return array


@intrinsic()
def _axes_of(seq: object) -> tuple[tuple[int, ...], bool]:
    """The number of each axis that `seq` names, and whether the axes turn with the body."""
    if not isinstance(seq, str):
        raise Unsupported("the axes of Euler angles must not depend on the lane")
    Rotation.from_euler(seq, np.zeros(len(seq)))  # This raises for a bad one.
    return tuple(map("xyz".index, seq.lower())), seq.isupper()


def _product(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    result = np.empty(4)
    result[:3] = p[3] * q[:3] + q[3] * p[:3] + np.cross(p[:3], q[:3])
    result[3] = p[3] * q[3] - p[:3] @ q[:3]
    return result


def _canonical(q: np.ndarray) -> np.ndarray:
    """Of `q` and `-q`, which are one rotation, that whose first nonzero of wxyz is positive."""
    first = q[3] or q[0] or q[1] or q[2]
    return q * (-1.0 if first < 0 else 1.0)


def _wrapped(angle: Any) -> Any:
    return angle + math.tau if angle < -math.pi else angle - math.tau if angle > math.pi else angle


@overload(Rotation, folds=False)
class _Rotation:
    STANDS_FOR = Rotation
    single = property(lambda self: True)

    def __init__(self, quat: ArrayLike, normalize: bool = True) -> None:
        own = _single(quat, (4,))
        if normalize:
            if (length := np.sqrt(own @ own)) == 0:
                raise ValueError("a quaternion of length zero is no rotation")
            own /= length
        self._quat = own

    def __mul__(self, other: object) -> Any:
        if not isinstance(other, Rotation):
            return NotImplemented
        return _Rotation(_product(self._quat, other.as_quat()))

    def inv(self) -> "_Rotation":
        return _Rotation(self._quat * np.array([-1.0, -1.0, -1.0, 1.0]), False)

    def magnitude(self) -> Any:
        return float(2 * np.arctan2(np.linalg.norm(self._quat[:3]), abs(self._quat[3])))

    def apply(self, vectors: ArrayLike, inverse: bool = False) -> np.ndarray:
        given, matrix = np.asarray(vectors, float), self.as_matrix()
        if given.ndim == 0 or given.shape[-1] != 3:
            raise ValueError("a rotation applies to vectors of three numbers")
        return given @ matrix if inverse else given @ matrix.T

    def as_quat(self, canonical: bool = False, *, scalar_first: bool = False) -> np.ndarray:
        quat = _canonical(self._quat) if canonical else self._quat.copy()
        return np.roll(quat, 1) if scalar_first else quat

    def as_matrix(self) -> np.ndarray:
        x, y, z, w = self._quat
        return np.array(
            [
                [x * x - y * y - z * z + w * w, 2 * (x * y - z * w), 2 * (x * z + y * w)],
                [2 * (x * y + z * w), y * y - x * x - z * z + w * w, 2 * (y * z - x * w)],
                [2 * (x * z - y * w), 2 * (y * z + x * w), z * z - (x * x + y * y) + w * w],
            ]
        )

    def as_rotvec(self, degrees: bool = False) -> np.ndarray:
        axis, angle = _canonical(self._quat)[:3], self.magnitude()
        vector = axis * (angle / np.sin(angle / 2) if angle else 2.0)
        return np.rad2deg(vector) if degrees else vector

    def as_euler(
        self, seq: str, degrees: bool = False, *, suppress_warnings: bool = False
    ) -> np.ndarray:
        """By the method of Bernardes and Viollet (2022), which takes the axes as fixed ones."""
        axes, turns_with_body = _axes_of(seq)
        i, j, last = axes[::-1] if turns_with_body else axes
        k, q = 3 - i - j, self._quat
        sign = (i - j) * (j - k) * (k - i) // 2
        a, b, c, d = q[3], q[i], q[j], q[k] * sign
        if last != i:
            a, b, c, d = a - c, b + d, c + a, d - b
        middle = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
        plus, minus = np.arctan2(b, a), np.arctan2(d, c)
        first, third = plus - minus, plus + minus
        if abs(middle) <= _LOCKED:
            first, third = (0.0, 2 * plus) if turns_with_body else (2 * plus, 0.0)
        elif abs(middle - np.pi) <= _LOCKED:
            first, third = (0.0, 2 * minus) if turns_with_body else (-2 * minus, 0.0)
        if last != i:
            middle, third = middle - np.pi / 2, third * sign
        first, third = (third, first) if turns_with_body else (first, third)
        angles = np.array([_wrapped(first), middle, _wrapped(third)], float)
        return np.rad2deg(angles) if degrees else angles


@overload(Rotation.from_quat, folds=False)
def _from_quat(quat: ArrayLike, *, scalar_first: bool = False) -> _Rotation:
    return _Rotation(np.roll(_single(quat, (4,)), -1) if scalar_first else quat)


@overload(Rotation.from_rotvec, folds=False)
def _from_rotvec(rotvec: ArrayLike, degrees: bool = False) -> _Rotation:
    vector = _single(rotvec, (3,)) * (np.pi / 180 if degrees else 1.0)
    angle = np.linalg.norm(vector)
    scale = np.sin(angle / 2) / angle if angle else 0.5
    return _Rotation(np.append(vector * scale, np.cos(angle / 2)), False)


@overload(Rotation.from_euler, folds=False)
def _from_euler(seq: str, angles: ArrayLike, degrees: bool = False) -> _Rotation:
    axes, turns_with_body = _axes_of(seq)
    if len(axes) == 1 and np.ndim(angles):  # SciPy's versions differ on whether this is a stack.
        raise Unsupported(_ONLY_ONE)
    halves = _single(np.atleast_1d(angles), (len(axes),)) * (np.pi / 180 if degrees else 1.0) / 2
    quat = np.array([0.0, 0.0, 0.0, 1.0])
    for axis, half in zip(axes, halves, strict=True):
        turn = np.zeros(4)
        turn[axis], turn[3] = np.sin(half), np.cos(half)
        quat = _product(quat, turn) if turns_with_body else _product(turn, quat)
    return _Rotation(quat, False)


def _from_matrix(matrix: ArrayLike) -> _Rotation:
    """That of the nearest orthogonal matrix, which Newton's method finds. Then Markley's method."""
    m = _single(matrix, (3, 3))
    if np.linalg.det(m) <= 0:
        raise ValueError("a rotation's matrix must have a positive determinant")
    for _ in range(200):
        if not np.abs(m @ m.T - np.eye(3)).max() > 1e-14:
            break
        m[:] = (m + np.linalg.inv(m).T) / 2
    trace, quat = np.trace(m), np.empty(4)
    i = np.argmax(np.append(np.diag(m), trace))
    if i == 3:
        quat[:] = m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1], 1 + trace
    else:
        quat[:3] = m[i] + m[:, i]
        quat[i] += 1 - trace
        quat[3] = m[(i + 2) % 3, (i + 1) % 3] - m[(i + 1) % 3, (i + 2) % 3]
    return _Rotation(quat)


def _checks_matrices() -> bool:
    """Older versions of SciPy take any matrix as it is."""
    with suppress(ValueError):
        Rotation.from_matrix(-np.eye(3))
        return False
    return True


def _attributes_of(real: Any) -> dict[str, Any]:
    if not real.single:
        raise Unsupported(_ONLY_ONE)
    return {"_quat": real.as_quat().copy()}


if _checks_matrices():
    overload(Rotation.from_matrix, folds=False)(_from_matrix)
overload(Rotation.identity, folds=False)(lambda: _Rotation((0, 0, 0, 1), False))
stand_ins.register(Rotation, _Rotation, _attributes_of, lambda own: Rotation(own["_quat"], False))
