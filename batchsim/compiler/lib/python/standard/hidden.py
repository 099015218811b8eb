"""Objects of Python's whose changes cannot be seen or undone through attributes or items."""

import queue
from collections.abc import Callable
from types import GeneratorType
from typing import Any

from batchsim.compiler.lib.python.containers import real_sets
from batchsim.compiler.lib.python.standard import endless, kept_iterators


def _put_back_queue(real: Any, content: list[Any]) -> None:
    real.queue, real.unfinished_tasks, real.maxsize = content


HIDDEN: dict[Any, tuple[Callable[[Any], Any], Callable[[Any, Any], None]]] = {
    set: (real_sets.content_of, real_sets.put_back),
    endless.KINDS: (endless.attributes_of, endless.put_back),
    kept_iterators.OF_SEQUENCES: (kept_iterators.content_of, kept_iterators.put_back),
    GeneratorType: (kept_iterators.content_of_generator, kept_iterators.put_back_generator),
    queue.Queue: (lambda real: [real.queue, real.unfinished_tasks, real.maxsize], _put_back_queue),
}
"""For their classes: what gives an object's content, and what returns it to that content."""
HOLDERS = (queue.Queue, GeneratorType, *kept_iterators.OF_SEQUENCES.__args__)
"""A lane must have its own of these, if it has its own of anything that they hold."""
