"""Which arrays an env has, and where a kernel finds them.

A kernel gets two addresses. The *table* lasts as long as the env, and holds for each column its
address, row mask and row shape. The *call* lists the addresses of one call's actions
and outputs. Passing two integers costs a tenth of passing a dozen arrays.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from batchsim.engine.task import Agents
from batchsim.support.actions import ActionPart
from batchsim.support.nesting import Path

# How a column is stored.
PER_LANE = "per lane"  # (B, …).
PARAM = "param"  # (B,), or (BLOCK,) read by every block while all lanes agree.
SHARED = "shared"  # Once for all lanes.
PER_CALL = "per call"  # (B, …), at the call's address unless the table gives one.

ADDRESS, ROW_MASK, SHAPE = range(3)
NUMBER = ROW_MASK  # A shared number has no rows, and lies in the table itself.

# A call's first address. Those of its outputs follow, in the order of `Outputs`.
ACTIONS = 0

# The bits of `lane.ended`. IDLE marks a lane that had ended before the latest step.
TERMINATED_BIT, TRUNCATED_BIT, IDLE_BIT = 1, 2, 4
# `lane.final_rows`: what a lane's rows of the final observation hold. With ALWAYS, the caller wants
# them filled even if the lane goes on.
ZEROS, FILLED, ALWAYS = range(3)
# `config.mode`.
NEXT_STEP, SAME_STEP, DISABLED = range(3)
# The usual `config.viewer`: observe for the agent that is to move, not for a given one.
MOVER = -1


def part_column(name: str, key: str | None) -> str:
    """The name of the column for one part of an observation."""
    return name if key is None else f"{name}[{key}]"


class Column(NamedTuple):
    group: str
    name: str
    dtype: str
    shape: tuple[int | None, ...]
    """The shape of one row. None is a size that the kernel reads from the table."""
    storage: str
    position: int = -1
    """Of a PER_CALL column, its place among the call's addresses."""
    slot: int = -1
    """Where its words start in the table."""
    is_numpys: bool = False
    """Whether a task declares it with one of NumPy's types, and not as `float`, `int` or `bool`."""
    path: Path = ()
    """Of an observation's part, where `observe` returns that part."""
    parts: tuple[ActionPart, ...] = ()
    """Of the action, the arrays that a rule gets in its place, if it does not get the row."""

    @property
    def key(self) -> str:
        return f"{self.group}.{self.name}"


class _NamedColumns(tuple[Column, ...]):
    """A kernel looks up each field many times, and a task may have hundreds."""

    @cached_property
    def by_name(self) -> dict[tuple[str, str], Column]:
        return {(column.group, column.name): column for column in self}


class Layout(NamedTuple):
    """All that a kernel is specialised on, besides the task's rules."""

    columns: tuple[Column, ...]
    keys: tuple[str | None, ...]
    """The key of each part of the observation: just None, unless it is nested."""
    agents: Agents | None
    stack: int
    float16_keys: tuple[str | None, ...]
    """The parts whose columns hold the bits of a float16."""
    objects: tuple[str, ...]
    """The fields of State that have no columns, since they hold Python objects."""

    def placed(self) -> "Layout":
        """With each column's slot in the table filled in."""
        columns, slot = [], 0
        for column in self.columns:
            columns.append(column._replace(slot=slot))
            slot += SHAPE + len(column.shape)
        return self._replace(columns=_NamedColumns(columns))

    @property
    def takes_turns(self) -> bool:
        return self.agents is not None and self.agents.take_turns

    @property
    def agent_axis(self) -> tuple[int, ...]:
        return self.agents.axis if self.agents else ()

    @property
    def together(self) -> int:
        """How many agents act in each step."""
        return self.agent_axis[0] if self.agent_axis else 1

    @property
    def table_size(self) -> int:
        return sum(SHAPE + len(column.shape) for column in self.columns)

    def group(self, group: str) -> Iterator[Column]:
        return (column for column in self.columns if column.group == group)

    def find(self, group: str, name: str) -> Column | None:
        """Of a layout that has been `placed`."""
        return self.columns.by_name.get((group, name))  # type: ignore[attr-defined]

    def column(self, key: str) -> Column:
        return self.columns.by_name[tuple(key.split(".", 1))]  # type: ignore[attr-defined]

    def with_actions(self, dtype: str) -> "Layout":
        """The same layout, for actions of another dtype."""
        columns = (c._replace(dtype=dtype) if c.position == ACTIONS else c for c in self.columns)
        return self._replace(columns=_NamedColumns(columns))
