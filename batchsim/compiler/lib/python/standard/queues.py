"""The stand-ins for the classes of `queue`. A lane has no other thread to wait for."""

import collections
import heapq
import queue
from typing import Any

from batchsim.compiler.errors import RuleError
from batchsim.compiler.lib import stand_ins
from batchsim.compiler.lib.registry import overload

_FOREVER = "this would wait for ever, since no other thread uses the queue"


@overload(queue.Queue, folds=False)
class _Queue:
    STANDS_FOR: Any = queue.Queue

    def __init__(self, maxsize: int = 0) -> None:
        self.maxsize, self.unfinished_tasks = maxsize, 0
        self.queue: Any = collections.deque() if type(self) is queue.Queue else []

    def qsize(self) -> int:
        return len(self.queue)

    def empty(self) -> bool:
        return not self.queue

    def full(self) -> bool:
        return 0 < self.maxsize <= len(self.queue)

    def put(self, item: object, block: bool = True, timeout: float | None = None) -> None:
        if self.full():
            raise RuleError(_FOREVER) if block and timeout is None else queue.Full()
        self.unfinished_tasks += 1
        self._put(item)

    def get(self, block: bool = True, timeout: float | None = None) -> object:
        if not self.queue:
            raise RuleError(_FOREVER) if block and timeout is None else queue.Empty()
        return self._get()

    def put_nowait(self, item: object) -> None:
        self.put(item, False)

    def get_nowait(self) -> object:
        return self.get(False)

    def task_done(self) -> None:
        if not self.unfinished_tasks:
            raise ValueError("task_done() called too many times")
        self.unfinished_tasks -= 1

    def _put(self, item: object) -> None:
        self.queue.append(item)

    def _get(self) -> object:
        return self.queue.popleft()


@overload(queue.LifoQueue, folds=False)
class _LifoQueue(_Queue):
    STANDS_FOR = queue.LifoQueue

    def _get(self) -> object:
        return self.queue.pop()


@overload(queue.PriorityQueue, folds=False)
class _PriorityQueue(_Queue):
    STANDS_FOR = queue.PriorityQueue

    def _put(self, item: Any) -> None:
        heapq.heappush(self.queue, item)

    def _get(self) -> object:
        return heapq.heappop(self.queue)


def _converts(stand_in: type[_Queue]) -> None:
    def attributes_of(real: Any) -> dict[str, Any]:
        return {name: vars(real)[name] for name in ("maxsize", "unfinished_tasks", "queue")}

    def remade(attributes: dict[str, Any]) -> object:
        vars(real := stand_in.STANDS_FOR()).update(attributes)
        return real

    stand_ins.register(stand_in.STANDS_FOR, stand_in, attributes_of, remade)


for _kind in (_Queue, _LifoQueue, _PriorityQueue):
    _converts(_kind)
