"""Finding the line behind a wrong value, by running one call again as plain Python."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from batchsim.compiler.errors import Line
from batchsim.engine.env import BatchEnv
from batchsim.engine.tracebacks import is_machinery, raising_line


def lines_that_set(env: BatchEnv, lane: int, call: Callable[[], Any]) -> dict[str, Line]:
    """For each state field of `lane` that `call` changes, the last line that did."""

    def rows() -> dict[str, bytes]:
        arrays = env.snapshot().arrays.items()
        return {
            k.removeprefix("state."): a[lane].tobytes() for k, a in arrays if k.startswith("state.")
        }

    seen = rows()
    found: dict[str, Line] = {}
    running: Line | None = None

    def watch(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal running
        if is_machinery(frame.f_code.co_filename):
            return None
        for name, now in rows().items():
            if now != seen[name]:
                seen[name] = now
                if running:
                    found[name] = running
        # After a return, the caller's line goes on.
        place = frame.f_back if event == "return" and frame.f_back else frame
        line = Line(place.f_code.co_filename, place.f_lineno)
        running = None if is_machinery(line.file) else line
        return watch

    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        call()
    finally:
        sys.settrace(previous)
    return found


def line_of_bad_arithmetic(call: Callable[[], Any]) -> Line | None:
    """Where `call` first divides by zero or computes a NaN."""
    try:
        with np.errstate(divide="raise", invalid="raise"):
            call()
    except FloatingPointError as error:
        return raising_line(error)
    return None
