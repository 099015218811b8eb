"""Every way to change an attribute of a constant names it, and works once it is a variable."""

import numpy as np
import pytest
from interpreting import function_of, interpreted

from batchsim.compiler.frontend.scope import Scope
from batchsim.compiler.values.trace import variable_key

OWNERS = """
import dataclasses, functools, types
import gymnasium

class Base:
    count = 5
class Derived(Base):
    def bump(self): type(self).count += 1
class Slotted:
    __slots__ = ("a", "b")
class Guarded:
    _x = 1
    @property
    def x(self): return self._x
    @x.setter
    def x(self, value): self._x = 2 * value
    @x.deleter
    def x(self): del self._x
    @functools.cached_property
    def first(self): return self._x
@dataclasses.dataclass
class Point:
    x: int = 1
class Counted(gymnasium.Env[int, int]):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {}
    def step(self, action):
        self.steps += action
        return self.steps, 0.0, False, False, {}

derived, slotted, guarded, point = Derived(), Slotted(), Guarded(), Point()
space, module, TOTAL = types.SimpleNamespace(a=1), types.ModuleType("settings"), 3
env = gymnasium.wrappers.TimeLimit(Counted(), 2)
"""


@pytest.mark.parametrize(
    "body",
    [
        "Base.count += 1; return Base.count, Derived.count, derived.count",
        "derived.bump(); derived.bump(); return Base.count, Derived.count, derived.count",
        "a = derived.count; derived.count = 9; b = derived.count; del derived.count\n"
        "return a, b, derived.count",
        "a = hasattr(derived, 'new'); Base.new = 2; return a, derived.new, Derived.new",
        "a = getattr(slotted, 'a', 7); slotted.a = 1; return a, slotted.a, hasattr(slotted, 'b')",
        "guarded.x = 4; a = guarded.x; del guarded.x; return a, guarded.x",
        "a = guarded.first; guarded.x = 4; return a, guarded.first",
        "setattr(point, 'x', point.x + 1); return point.x, point == Point(2)",
        "space.a += 1; space.b = 5; del space.a; return space.b, hasattr(space, 'a')",
        "a = hasattr(module, 'x'); module.x = 2; return a, module.x",
        "global TOTAL, abs; a = abs(-TOTAL); TOTAL += 1; abs = 1; return a, TOTAL, abs",
        "global abs; abs = 1; del abs; return abs(-2)",
        "env.reset(); return env.step(2)[:4], env.step(3)[:4], env.unwrapped.steps",
    ],
)
def test_attributes_that_change_act_as_in_python(body):
    assert interpreted(function_of(body, OWNERS)) == function_of(body, OWNERS)()


def test_a_skipped_attribute_leaves_only_its_name_in_the_digest():
    def digest(value, is_skipped):
        run = function_of("return space.a, Derived.count, TOTAL", OWNERS)
        names = run.__globals__
        names["space"].a = names["Base"].count = names["TOTAL"] = value
        places = (names["space"], "a"), (names["Base"], "count"), (names, "TOTAL")
        return Scope(run, skipped={variable_key(*place) for place in places * is_skipped}).digest

    assert digest(1, True) == digest(2, True)
    assert len({digest(1, True), digest(1, False), digest(2, False)}) == 3


def test_a_scope_tells_copies_from_their_originals():
    table, late = [np.zeros(2)], [1]
    scope = Scope(lambda: table)
    frozen, digest = scope.frozen_of(table), scope.digest
    assert frozen is not table
    assert scope.original_of(frozen) is table
    assert scope.original_of(frozen[0]) is table[0]
    assert scope.frozen_of(late) is scope.original_of(late) is late
    assert scope.include(late) is scope.frozen_of(late) is not late
    assert scope.digest != digest
    assert {id(table), id(late), id(globals())} <= set(map(id, scope.originals))
