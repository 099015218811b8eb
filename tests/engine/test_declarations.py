"""A field has the value that Python would give it, or is refused."""

import enum
import sys
from dataclasses import dataclass, field
from typing import Annotated, Final, NamedTuple

import numpy as np
import pytest
from engine.toys import Walk

import batchsim
from batchsim.engine.declarations import declared_fields

Real = np.float32


class Gear(enum.IntEnum):
    LOW = 1


class Whole:
    speed: int = 2


class Inherited(Whole):
    speed = 3.5


@dataclass
class Factory:
    speed: float = field(default_factory=lambda: 3.5)


@dataclass(slots=True)
class Slotted:
    speed: float = 3.5


@dataclass
class Derived:
    gear: int
    speed: float = field(init=False)

    def __post_init__(self):
        self.speed = self.gear + 3.5


class Overridden(Factory):
    speed = 4.5


class Assigned:
    def __init__(self, speed=3.5):
        self.speed = speed


class Tupled(NamedTuple):
    speed: float = 3.5


@pytest.mark.parametrize("holder", [Inherited, Factory, Slotted, Derived, Assigned, Tupled])
def test_each_way_to_give_a_value_gives_it(holder):
    assert declared_fields(holder)["speed"] == 3.5


def test_a_subclass_of_a_dataclass_may_replace_a_default():
    assert declared_fields(Overridden)["speed"] == 4.5


def test_an_annotation_decides_the_type():
    class Fields:
        alias: "Real" = 1
        final: Final[float] = 1
        noted: Annotated[float, "metres"] = 1
        gear: Gear = Gear.LOW
        whole: int = 2.0

    kinds = [value.dtype.name for value in declared_fields(Fields).values()]
    assert kinds == ["float32", "float64", "float64", "int64", "int64"]


def test_an_annotation_may_name_what_only_a_type_checker_knows():
    annotation = "Unknown" if sys.version_info >= (3, 14) else "'Unknown'"
    scope = {}
    exec(f"class Fields:\n x: float\n grid: {annotation} = [1, 2]\n lives: int = 3", scope)
    fields = declared_fields(scope["Fields"])
    assert {k: v.tolist() for k, v in fields.items()} == {"x": 0.0, "grid": [1, 2], "lives": 3}


@pytest.mark.parametrize(
    ("kind", "value"), [(int, 3.5), (int, np.inf), (bool, 2), (np.uint8, -1), (np.float32, 1e300)]
)
def test_a_value_that_its_type_would_change_is_refused(kind, value):
    holder = type("State", (), {"__annotations__": {"speed": kind}, "speed": value})
    with pytest.raises(TypeError, match=r"State.speed holds .* cannot be"):
        declared_fields(holder)


def test_so_is_one_that_the_tasks_constructor_gives():
    task = Walk()
    task.state.stamina = 3.5
    with pytest.raises(TypeError, match=r"State.stamina holds int64, and cannot be 3.5"):
        batchsim.make(task)


def test_writing_into_one_tasks_array_reaches_no_other():
    Walk().state.position[0] = 5
    assert Walk().state.position[0] == 0


def test_an_info_field_has_the_shape_of_the_state_that_it_mirrors():
    task = type("Long", (Walk,), {"Info": type("Info", (), {"position": np.zeros(3)})})
    with pytest.raises(TypeError, match=r"must have its shape \(2,\)"):
        batchsim.make(task)
