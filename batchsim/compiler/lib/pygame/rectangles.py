"""The stand-in for `pygame.Rect`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from pygame import rect

from batchsim.compiler.lib import stand_ins
from batchsim.compiler.lib.registry import overload

# pygame and pygame-ce differ in these.
_trial = rect.Rect(0, 0, -3, 0)
_trial.y = 0.75
_ROUNDS_ASSIGNED, _FLOORS_HALVES = _trial.y == 1, _trial.centerx == -2
_FIELDS = ("_x", "_y", "_w", "_h")
_Sides = tuple[int, int, int, int]


def _half(n: int) -> int:
    """As C divides."""
    return (n + (n < 0)) >> 1


def _assigned(value: Any) -> int:
    if _ROUNDS_ASSIGNED and isinstance(value, float):
        return int(np.trunc(value + np.copysign(0.49999999999999994, value)))
    return int(value)


def _pair(args: Any) -> tuple[int, int]:
    """From two numbers, or one sequence of them."""
    x, y = args[0] if len(args) == 1 else args
    return int(x), int(y)


def _sides(args: Any) -> _Sides:
    """From all that pygame takes for a rectangle, as a call's arguments."""
    if isinstance(args, rect.Rect):
        own: Any = args
        return own._x, own._y, own._w, own._h
    if hasattr(args, "rect"):
        return _sides(args.rect() if callable(args.rect) else args.rect)
    if len(args) == 1:
        return _sides(args[0])
    if len(args) == 2:
        return *_pair(args[0]), *_pair(args[1])
    x, y, w, h = args
    return int(x), int(y), int(w), int(h)


def _overlap(a: int, length: int, b: int, other: int) -> bool:
    """Along one axis. A length may be negative."""
    is_before = min(a, a + length) < max(b, b + other)
    return is_before & (max(a, a + length) > min(b, b + other)) & (length != 0) & (other != 0)


def _clamped(a: int, length: int, b: int, other: int) -> int:
    if length >= other:
        return b + _half(other) - _half(length)
    return b if a < b else min(a, b + other - length)


@overload(rect.Rect, folds=False)
class _Rect:
    STANDS_FOR = rect.Rect

    def __init__(self, *args: object) -> None:
        self._x, self._y, self._w, self._h = _sides(args) if args else (0, 0, 0, 0)

    update = __init__

    def __len__(self) -> int:
        return 4

    def __getitem__(self, key: Any) -> Any:
        return list(_sides(self))[key]

    def __setitem__(self, place: int, value: float) -> None:
        sides = list(_sides(self))
        sides[place] = int(value)
        self.update(sides)

    def __iter__(self) -> Iterator[int]:
        return iter(_sides(self))

    def __array__(self) -> np.ndarray:
        return np.array(_sides(self))

    def __bool__(self) -> bool:
        return self._w != 0 and self._h != 0

    def __eq__(self, other: Any) -> bool:
        return other is not None and _sides(self) == _sides(other)

    def copy(self) -> "_Rect":
        return _Rect(self)

    def move(self, *args: object) -> "_Rect":
        x, y = _pair(args)
        return _Rect(self._x + x, self._y + y, self._w, self._h)

    def inflate(self, *args: object) -> "_Rect":
        x, y = _pair(args)
        return _Rect(self._x - _half(x), self._y - _half(y), self._w + x, self._h + y)

    def clamp(self, *args: object) -> "_Rect":
        x, y, w, h = _sides(args)
        corner = _clamped(self._x, self._w, x, w), _clamped(self._y, self._h, y, h)
        return _Rect(*corner, self._w, self._h)

    def union(self, *args: object) -> "_Rect":
        x, y, w, h = _sides(args)
        left, top = min(self._x, x), min(self._y, y)
        right, bottom = max(self._x + self._w, x + w), max(self._y + self._h, y + h)
        return _Rect(left, top, right - left, bottom - top)

    def clip(self, *args: object) -> "_Rect":
        x, y, w, h = _sides(args)
        left, top = max(self._x, x), max(self._y, y)
        right, bottom = min(self._x + self._w, x + w), min(self._y + self._h, y + h)
        if right <= left or bottom <= top:
            left, top, right, bottom = self._x, self._y, self._x, self._y
        return _Rect(left, top, right - left, bottom - top)

    def normalize(self) -> None:
        x, y, w, h = _sides(self)
        self.update(min(x, x + w), min(y, y + h), abs(w), abs(h))

    def contains(self, *args: object) -> bool:
        (x, y, w, h), right, bottom = _sides(args), self._x + self._w, self._y + self._h
        return self.collidepoint(x, y) & (x + w <= right) & (y + h <= bottom)

    def collidepoint(self, *args: object) -> bool:
        x, y = _pair(args)
        return (self._x <= x) & (x < self._x + self._w) & (self._y <= y) & (y < self._y + self._h)

    def colliderect(self, *args: object) -> bool:
        x, y, w, h = _sides(args)
        return _overlap(self._x, self._w, x, w) & _overlap(self._y, self._h, y, h)

    def collidelist(self, others: Any, /) -> int:
        for place, other in enumerate(others):
            if self.colliderect(other):
                return place
        return -1

    def collidelistall(self, others: Any, /) -> list[int]:
        return [place for place, other in enumerate(others) if self.colliderect(other)]


def _in_place(name: str) -> Callable[..., None]:
    return lambda self, *args: self.update(getattr(self, name)(*args))


def _coordinate(start: str, length: str, halves: int) -> property:
    """That of the near side, the middle or the far side, which lie 0, 1 or 2 halves along."""

    def offset(self: _Rect) -> int:
        size = getattr(self, length)
        return (
            (size >> 1 if _FLOORS_HALVES else _half(size)) if halves == 1 else size * (halves // 2)
        )

    return property(
        lambda self: getattr(self, start) + offset(self),
        lambda self, value: setattr(self, start, _assigned(value) - offset(self)),
    )


def _length(field: str) -> property:
    return property(
        lambda self: getattr(self, field),
        lambda self, value: setattr(self, field, _assigned(value)),
    )


def _point(across: str, down: str) -> property:
    def assign(self: _Rect, value: Any) -> None:
        x, y = value
        setattr(self, across, x)
        setattr(self, down, y)

    return property(lambda self: (getattr(self, across), getattr(self, down)), assign)


for _name in ("move", "inflate", "clamp", "union"):
    setattr(_Rect, f"{_name}_ip", _in_place(_name))
for _start, _size, _names, _sizes in (
    ("_x", "_w", ("x", "left", "centerx", "right"), ("w", "width")),
    ("_y", "_h", ("y", "top", "centery", "bottom"), ("h", "height")),
):
    for _name, _halves in zip(_names, (0, 0, 1, 2), strict=True):
        setattr(_Rect, _name, _coordinate(_start, _size, _halves))
    for _name in _sizes:
        setattr(_Rect, _name, _length(_size))
for _side in ("left", "right"):
    setattr(_Rect, f"top{_side}", _point(_side, "top"))
    setattr(_Rect, f"mid{_side}", _point(_side, "centery"))
    setattr(_Rect, f"bottom{_side}", _point(_side, "bottom"))
for _name, _down in (("midtop", "top"), ("center", "centery"), ("midbottom", "bottom")):
    setattr(_Rect, _name, _point("centerx", _down))
_Rect.size = _point("w", "h")  # type: ignore[attr-defined]

stand_ins.register(
    rect.Rect,
    _Rect,
    lambda real: dict(zip(_FIELDS, real, strict=True)),
    lambda own: rect.Rect(*map(own.__getitem__, _FIELDS)),
)
