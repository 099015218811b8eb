"""What a batch's objects can be asked, however they are held; and copies of some of its lanes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from batchsim.compiler.lasting import portable
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.prototype import Prototype, Values

_T = TypeVar("_T")
Roots = Mapping[str, Any]
"""One lane's outermost objects, by the names that the prototype has for them."""


class KeptLanes(Sequence[bytes]):
    """Lanes as they stood. Each item is one in the portable form, which is made when asked for."""

    def __init__(
        self,
        prototype: Prototype,
        count: int,
        values: Callable[[int], Values],
        store: Any = None,
    ) -> None:
        self.prototype, self._count, self.values, self.store = prototype, count, values, store

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> bytes: ...

    @overload
    def __getitem__(self, index: slice) -> list[bytes]: ...

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(chosen := range(self._count)[index], range):
            return [self[lane] for lane in chosen]
        values = self.values(chosen)
        return portable.dumps(values, self.prototype, self.prototype.constants(values))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)

    def __deepcopy__(self, memo: dict[int, Any]) -> "KeptLanes":
        return self  # Nothing changes it.


class Objects(ABC):
    def __init__(self, prototype: Prototype, variables: Iterable[Place]) -> None:
        self.prototype, self.variables = prototype, prototype.in_effect(variables)
        self.is_started = False
        """Whether the lanes have been reset, so that a kernel can run them."""

    def add_variables(self, places: Iterable[Place]) -> None:
        if not set(places).issubset(self.variables):
            self.variables = self.prototype.in_effect({*self.variables, *places})

    @abstractmethod
    def values(self, lane: int) -> Values:
        """Copies of a lane's own objects, which refer to the prototype's constants."""

    @abstractmethod
    def put(self, lanes: Sequence[int], values: Sequence[Values], starts: bool = False) -> None:
        """Give the lanes these values. With `starts`, all lanes have then been reset."""

    @abstractmethod
    def run(
        self,
        lanes: Sequence[int],
        function: Callable[[int, Roots], _T],
        keeps: bool,
        starts: bool = False,
    ) -> list[_T]:
        """Call `function` in Python for each lane. If it `keeps`, what it changes takes effect."""

    def stop(self) -> None:
        """From now on the lanes count as never reset."""
        self.is_started = False

    @property
    def forgotten(self) -> set[Place]:
        """The histories that the lanes do not keep."""
        return set()

    def column_of(self, place: Place) -> np.ndarray | None:
        """The array in which all lanes keep a variable, if it has one to itself."""
        return None

    def data_at(self, place: Place, lanes: Sequence[int]) -> list[Any] | None:
        """An attribute's values, if they are plain data that can be read without `run`."""
        return None

    def detached(self, value: object) -> Any:
        """Within `run`: what a lane holds, in a form that outlasts the call."""
        return value

    def torn(self) -> np.ndarray | bool:
        """The lanes that a fault has stopped halfway, which only Python can reset."""
        return False

    def kept(self, lanes: np.ndarray) -> KeptLanes:
        held = [self.values(lane) for lane in lanes.tolist()]
        return KeptLanes(self.prototype, len(held), held.__getitem__)

    def read(self, kept: Sequence[bytes]) -> list[Values]:
        """The values of lanes of this batch or of a like one. Raises ValueError if they are not."""
        if isinstance(kept, KeptLanes) and kept.prototype is self.prototype:
            return [self.prototype.copied(x, list(x)) for x in map(kept.values, range(len(kept)))]
        return list(map(portable.Loader(self.prototype).loads, kept))

    def take_over(self, lanes: np.ndarray, kept: Sequence[bytes], starts: bool) -> None:
        """Make `lanes` copies of those `kept`: of the one, or of one each."""
        values = self.read(kept)
        if not starts:
            self.stop()
        self.add_variables({place for each in values for place in each})
        self.put(lanes.tolist(), values * (len(lanes) // len(values)), starts)
