"""Iterators over containers that must not gain or lose items meanwhile."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from batchsim.compiler.context import trace
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arithmetic import both, difference, either, equal, larger
from batchsim.compiler.values.arrays import is_static
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.choices import Choice
from batchsim.compiler.values.numbers import Size
from batchsim.compiler.values.sequences import PAST_ANY_END, Lazy, Progress, Pull, Take


@dataclass(eq=False)
class Watcher(Progress):
    """A subclass says how its kind of container is read."""

    FIXED = 1
    COMPLAINT: ClassVar[str]
    way: Any
    """A constant that says which items are given, or in which direction."""
    owner: Any
    stamp: tuple[Size, Size]
    """The owner's length, and its count of changes, when the iterator was made."""
    index: Size = 0

    def stamp_now(self) -> tuple[Size, Size]:
        raise NotImplementedError

    def item(self) -> object:
        """The one at the `index`."""
        raise NotImplementedError

    def has_unlike_items(self) -> bool:
        """Whether a loop over it is better unrolled."""
        raise NotImplementedError

    def looks_at_end(self) -> bool:
        """Whether a change after the last item raises too."""
        return True

    def for_each(self, iterator: Lazy, take: Take) -> object:
        if isinstance(self.owner, Choice) or not is_static(self.index):
            return sequences.pull_all(iterator, take)
        rounds = larger(difference(self.stamp[0], self.index), 0)
        return sequences.pull_all(iterator, take, rounds, self.has_unlike_items())

    def advance(self, pull: Pull) -> object:
        def stop() -> None:
            pull.iterator.write(replace(self, index=PAST_ANY_END))
            raise trace().leave(pull.end)

        self.require_unchanged()
        control.branch(is_same(self.stamp[0], 0) or self.index >= self.stamp[0], stop)
        pull.iterator.write(replace(self, index=self.index + 1))
        return control.resolved(lambda owner: replace(self, owner=owner).item(), self.owner)

    def require_unchanged(self) -> None:
        stamp = control.resolved(lambda owner: replace(self, owner=owner).stamp_now(), self.owner)
        same = both(*(is_same(a, b) or equal(a, b) for a, b in zip(stamp, self.stamp, strict=True)))
        if same is not True:
            has_ended = self.index >= (PAST_ANY_END if self.looks_at_end() else self.stamp[0])
            trace().require(either(same, has_ended), RuntimeError, self.COMPLAINT)
