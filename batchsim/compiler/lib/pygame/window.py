"""In an env, drawing in pygame's window does nothing, and nobody presses a key there.

What drawing gives, such as the image of some text, can be used only to draw more.
"""

import dis
import functools
import itertools
import operator
from collections.abc import Callable
from types import CodeType
from typing import Any, NoReturn

import pygame

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Forbidden, Unsupported
from batchsim.compiler.frontend.silence import say_nothing
from batchsim.compiler.lib.hooks import Operand
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values.composites import Method
from batchsim.compiler.values.lists import ListRef
from batchsim.compiler.values.numbers import NUMBERS

_ONLY_TO_DRAW = "compiled code does not draw or wait, so it can use such a result only to draw"
_PAINTERS = ("fill", "blit", "blits", "set_at")
_METHODS = (*_PAINTERS, "get_rect", "get_width", "get_height", "set_alpha", "convert_alpha")
_MEASURES = "x y w h width height left right top bottom center centerx centery topleft size"
_OPERATORS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv)
_SHAPES = ("rect", "polygon", "circle", "ellipse", "arc", "line", "lines", "aaline", "aalines")
_INPUTS = ("QUIT", "KEYDOWN", "KEYUP", "MOUSEBUTTONDOWN", "MOUSEBUTTONUP", "VIDEORESIZE")


class Undrawn(Operand):
    """Takes the place of a surface, a rectangle or a number that only drawing would give."""

    @property
    def python_type(self) -> NoReturn:
        raise Unsupported(_ONLY_TO_DRAW)

    def truth(self) -> NoReturn:
        raise Unsupported(_ONLY_TO_DRAW)

    def operate(self, function: Callable[..., Any], a: object, b: object) -> object:
        if function in _OPERATORS and all(x is self or isinstance(x, NUMBERS) for x in (a, b)):
            return self
        raise Unsupported(_ONLY_TO_DRAW)

    def attribute(self, name: str) -> object:
        if name in _METHODS:
            return Method(_derived, self)
        if name in _MEASURES.split():
            return self
        raise Unsupported(_ONLY_TO_DRAW)

    def set_attribute(self, name: str, value: object) -> None:
        pass

    def subscript_error(self, key: object) -> Exception:
        return Unsupported(_ONLY_TO_DRAW)


_UNDRAWN = Undrawn()


@intrinsic(resolves=False)
def _derived(*args: object, **keywords: object) -> Undrawn:
    return _UNDRAWN


def _skips(originals: list[Any], result_of: Callable[..., object]) -> None:
    def skip(name: str, /, *args: object, **keywords: object) -> object:
        if trace().options.process is None:
            raise Forbidden(f"compiled code cannot call {name}")
        result = result_of(*args)
        say_nothing()
        return result

    for original in originals:
        skipped = functools.partial(skip, original.__name__)
        intrinsic(original, folds=False, resolves=False)(skipped)


def _paint(surface: Any = None, *args: object) -> Undrawn:
    """Any other surface outlasts the step, and `render` may show what is on it."""
    if surface is not _UNDRAWN:
        if (window := pygame.display.get_surface()) is None or surface is not window:
            raise Unsupported("compiled code can skip drawing only in the window: draw in render")
        if window.get_locked():
            raise Unsupported("compiled code does not draw, and an array views the window's pixels")
        trace().scope.skips_drawing = True
        trace().scope.is_keyed = False  # The key does not say which surface is the window.
    return _UNDRAWN


def _no_events(*args: object) -> ListRef:
    if not _awaits_only_input(trace().frames[-1].closure.code):
        raise Unsupported(
            "compiled code has no events, and this may wait for one such as a timer's"
        )
    return ListRef.of([])


def _awaits_only_input(code: CodeType) -> bool:
    """Whether it only reads its events' attributes, and awaits only what a person does."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    typed = [n for n, x in enumerate(steps) if x.opname == "LOAD_ATTR" and x.argval == "type"]
    events = {name for n in typed for name in _loaded(steps[n - 1])[-1:]}
    is_passed_on = any(
        not events.isdisjoint(_loaded(step)[: -1 if after.opname == "LOAD_ATTR" else None])
        for step, after in itertools.pairwise(steps)
    )
    are_inputs = (any(x.argval in _INPUTS for x in steps[n + 1 : n + 4]) for n in typed)
    return bool(events) and not is_passed_on and all(are_inputs)


def _loaded(step: dis.Instruction) -> tuple[str, ...]:
    """The variables that it reads."""
    names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
    return names[len(names) - step.opname.count("LOAD_FAST") :]


_skips([getattr(pygame.Surface, name) for name in _PAINTERS], _paint)
_skips([getattr(pygame.draw, name) for name in _SHAPES], _paint)
_skips([pygame.Surface, pygame.transform.rotate], _derived)
if pygame.font:  # A build of pygame may lack it.
    _skips([pygame.font.Font.render], _derived)
_skips([type(pygame.time.Clock()).tick, pygame.time.delay, pygame.time.wait], _derived)
_skips([pygame.display.flip, pygame.display.update, pygame.display.set_caption], lambda *_: None)
_skips([pygame.event.pump], lambda: None)
_skips([pygame.event.get], _no_events)
