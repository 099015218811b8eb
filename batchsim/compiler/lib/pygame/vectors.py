"""The stand-in for `pygame.Vector2`."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pygame.math import Vector2

from batchsim.compiler.lib import stand_ins
from batchsim.compiler.lib.registry import overload

_EPSILON = Vector2().epsilon


def _parts(vector: Any) -> tuple[float, float]:
    x, y = vector
    return float(x), float(y)


def _nonzero(length: float) -> float:
    if length == 0:
        raise ValueError("a vector of length zero has no direction")
    return length


@overload(Vector2, folds=False)
class _Vector2:
    STANDS_FOR = Vector2

    def __init__(self, x: Any = 0.0, y: Any = None) -> None:
        self._x, self._y = _parts((x, y) if y is not None else (x, x) if np.isscalar(x) else x)

    update = __init__
    x = property(lambda self: self._x, lambda self, value: self.update(value, self._y))
    y = property(lambda self: self._y, lambda self, value: self.update(self._x, value))
    xy = property(lambda self: self.copy(), lambda self, value: self.update(value))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, key: Any) -> Any:
        return [self._x, self._y][key]

    def __setitem__(self, place: int, value: float) -> None:
        parts = [self._x, self._y]
        parts[place] = float(value)
        self.update(parts)

    def __iter__(self) -> Iterator[float]:
        return iter((self._x, self._y))

    def __array__(self) -> np.ndarray:
        return np.array((self._x, self._y))

    def __bool__(self) -> bool:
        return self._x != 0 or self._y != 0

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, Vector2 | tuple | list | np.ndarray) or len(other) != 2:
            return False
        x, y = _parts(other)
        return abs(self._x - x) < _EPSILON and abs(self._y - y) < _EPSILON

    def __neg__(self) -> "_Vector2":
        return _Vector2(-self._x, -self._y)

    def __add__(self, other: object) -> "_Vector2":
        x, y = _parts(other)
        return _Vector2(self._x + x, self._y + y)

    def __sub__(self, other: object) -> "_Vector2":
        x, y = _parts(other)
        return _Vector2(self._x - x, self._y - y)

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, int | float | np.number):
            return self.dot(other)
        return _Vector2(self._x * float(other), self._y * float(other))

    def __truediv__(self, other: float) -> "_Vector2":
        if other == 0:
            raise ZeroDivisionError("division by zero")
        return self * (1 / float(other))

    def __floordiv__(self, other: float) -> "_Vector2":
        x, y = self / other
        return _Vector2(np.floor(x), np.floor(y))

    def __radd__(self, other: object) -> "_Vector2":
        return self + other

    def __rsub__(self, other: object) -> "_Vector2":
        return _Vector2(_parts(other)) - self

    def __rmul__(self, other: object) -> Any:
        return other * self.__array__() if isinstance(other, np.generic) else self * other

    def copy(self) -> "_Vector2":
        return _Vector2(self._x, self._y)

    __pos__ = copy

    def dot(self, other: object, /) -> float:
        x, y = _parts(other)
        return self._x * x + self._y * y

    def cross(self, other: object, /) -> float:
        x, y = _parts(other)
        return self._x * y - self._y * x

    def length_squared(self) -> float:
        return self.dot(self)

    def length(self) -> float:
        return math.sqrt(self.dot(self))

    magnitude, magnitude_squared = length, length_squared

    def distance_to(self, other: object, /) -> float:
        return (self - other).length()

    def distance_squared_to(self, other: object, /) -> float:
        return (self - other).length_squared()

    def is_normalized(self) -> bool:
        return abs(self.length_squared() - 1) < _EPSILON

    def normalize(self) -> "_Vector2":
        length = _nonzero(self.length())
        return _Vector2(self._x / length, self._y / length)

    def scale_to_length(self, length: float, /) -> None:
        old = self.length()
        self.update(self * (float(length) / _nonzero(0.0 if old < _EPSILON else old)))

    def clamp_magnitude(self, *bounds: float) -> "_Vector2":
        least, most = _parts((0, *bounds) if len(bounds) == 1 else bounds)
        if not 0 <= least <= most:
            raise ValueError("the bounds must be in order, and not negative")
        squared = self.length_squared()
        if squared > most * most:
            return self * (most / self.length())
        return self * (least / _nonzero(self.length()) if squared < least * least else 1.0)

    def move_towards(self, target: object, distance: float, /) -> "_Vector2":
        way = _Vector2(_parts(target)) - self
        if distance == 0 or (length := way.length()) == 0:
            return self.copy()
        return _Vector2(target) if length <= distance else self + way * (float(distance) / length)

    def lerp(self, other: object, part: float, /) -> "_Vector2":
        if not 0 <= part <= 1:
            raise ValueError("the part must be between 0 and 1")
        return self * (1 - float(part)) + _Vector2(_parts(other)) * part

    def reflect(self, normal: object, /) -> "_Vector2":
        unit = _Vector2(_parts(normal))
        _nonzero(0.0 if unit.length_squared() < _EPSILON else 1.0)
        unit = unit.normalize()
        return self - unit * 2 * self.dot(unit)

    def rotate_rad(self, angle: float, /) -> "_Vector2":
        """Close to a quarter turn, it is exact."""
        angle = float(np.fmod(float(angle), math.tau))
        angle += math.tau if angle < 0 else 0.0
        cos, sin = math.cos(angle), math.sin(angle)
        if np.fmod(angle + _EPSILON, math.pi / 2) < 2 * _EPSILON:
            cos, sin = float(np.rint(cos)), float(np.rint(sin))
        return _Vector2(cos * self._x - sin * self._y, sin * self._x + cos * self._y)

    def rotate(self, angle: float, /) -> "_Vector2":
        return self.rotate_rad(float(angle) * math.pi / 180)

    def angle_to(self, other: object, /) -> float:
        x, y = _parts(other)
        return (math.atan2(y, x) - math.atan2(self._y, self._x)) * 180 / math.pi

    def as_polar(self) -> tuple[float, float]:
        return self.length(), math.atan2(self._y, self._x) * 180 / math.pi

    def from_polar(self, polar: object, /) -> None:
        length, degrees = _parts(polar)
        angle = degrees * math.pi / 180
        self.update(length * math.cos(angle), length * math.sin(angle))


def _in_place(name: str, gives_self: bool) -> Callable[..., object]:
    def method(self: _Vector2, *args: object) -> object:
        if not isinstance(result := getattr(self, name)(*args), _Vector2):
            return result  # The product of two vectors is a number.
        self.update(result)
        return self if gives_self else None

    return method


for _name in ("normalize", "clamp_magnitude", "move_towards", "reflect", "rotate", "rotate_rad"):
    setattr(_Vector2, f"{_name}_ip", _in_place(_name, False))
for _name in ("add", "sub", "mul", "truediv", "floordiv"):
    setattr(_Vector2, f"__i{_name}__", _in_place(f"__{_name}__", True))

stand_ins.register(
    Vector2,
    _Vector2,
    lambda real: {"_x": real.x, "_y": real.y},
    lambda own: Vector2(own["_x"], own["_y"]),
)
