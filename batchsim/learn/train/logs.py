"""What a run reports as it goes: a progress bar, progress.csv and TensorBoard events."""

import io
import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from batchsim.learn.train.plan import LOG_EVENTS, LOG_TABLE
from batchsim.learn.train.state import RunState
from batchsim.support.extras import require
from batchsim.support.files import atomic_write

Row = dict[str, float]


def new_bar(before: str, after: str, **options: Any) -> Any:
    """Rich's `Progress` on standard error, with these texts around the bar."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    if console.is_jupyter:  # Rich would ask for widgets, but a notebook can redraw a line.
        console = Console(stderr=True, force_jupyter=False, force_terminal=True, width=80)
        options |= {"redirect_stdout": False, "redirect_stderr": False}
    return Progress(before, BarColumn(), after, TimeElapsedColumn(), console=console, **options)


@contextmanager
def progress_bar(state: RunState) -> Iterator[Callable[[], None]]:
    """Gives a function that brings the bar, on standard error, up to date."""
    if not state.plan.progress:
        yield lambda: None
        return
    with new_bar(f"seed {state.seed}", "{task.completed:,} steps{task.fields[returns]}") as bar:
        task = bar.add_task(
            "", total=state.total_steps, completed=state.steps, returns=_returns(state)
        )
        yield lambda: bar.update(task, completed=state.steps, returns=_returns(state))


def _returns(state: RunState) -> str:
    means = {"return": state.recent_return}
    if state.evaluates or (state.evaluations and state.evaluations[-1][0] == state.steps):
        means["greedy return"] = state.eval_return
    return "".join(f", {name} {mean:.4g}" for name, mean in means.items() if not math.isnan(mean))


@contextmanager
def log_files(state: RunState) -> Iterator[Callable[[], None]]:
    """Gives a function that adds the latest update to the files in the run's `log_dir`.

    They are first written anew from the run's history, so that they hold each update once, even
    those that a killed run logged after its last checkpoint.
    """
    if state.plan.log_dir is None:
        yield lambda: None
        return
    columns = [*state.columns]
    columns += ["eval_return"] * bool(state.evaluates or state.evaluations)
    columns += ["validation_score"] * bool(state.validations)
    contents = _begin(state.plan.log_dir, columns, len(state.columns), _rows(state, 0))
    with ExitStack() as files:
        streams = {files.enter_context(open(p, "ab", 0)): encode for p, encode in contents.items()}

        def log() -> None:
            (row,) = _rows(state, state.updates - 1)
            for stream, encode in list(streams.items()):
                try:
                    stream.write(encode(row))
                except OSError as error:  # An error would lose the run as well.
                    warnings.warn(f"{stream.name} is no longer written: {error}", stacklevel=2)
                    del streams[stream]

        yield log


def _rows(state: RunState, first: int) -> list[Row]:
    """The updates from number `first` on."""
    rows = [dict(zip(state.columns, row, strict=True)) for row in state.rows[first:]]
    for name, scores in (
        ("eval_return", state.evaluations),
        ("validation_score", state.validations),
    ):
        at_steps = dict(scores[-len(rows) :])
        for row in rows:
            row["steps"] = int(row["steps"])
            row[name] = at_steps.get(int(row["steps"]), math.nan)
    return rows


def _begin(
    folder: Path, columns: list[str], of_history: int, rows: list[Row]
) -> dict[Path, Callable[[Row], bytes]]:
    """Write the files with these `rows`. Returns each one's path, and how it encodes a row.

    The first `of_history` columns are those that every run has.
    """

    def line(row: Row) -> bytes:
        return (",".join(str(row[name]) for name in columns) + "\n").encode()

    folder.mkdir(parents=True, exist_ok=True)
    table, stale = folder / LOG_TABLE, set(folder.glob(LOG_EVENTS.format("*")))
    if _is_of_another_run(table, line(rows[0]) if rows else None, of_history):
        warnings.warn(f"this run replaces the logs of another in {folder}", stacklevel=6)
    files: dict[Path, tuple[bytes, Callable[[Row], bytes]]]
    files = {table: ((",".join(columns) + "\n").encode(), line)}
    try:
        # TensorBoard notices a new name, and not a file that has become shorter.
        files[folder / LOG_EVENTS.format(time.time_ns())] = _events()
    except ImportError as error:
        warnings.warn(f"only {LOG_TABLE} is written. {error}", stacklevel=6)
    for path, (head, encode) in files.items():
        with atomic_write(path) as stream:
            stream.writelines([head, *map(encode, rows)])
    for path in stale - files.keys():
        path.unlink()
    return {path: encode for path, (_, encode) in files.items()}


def _is_of_another_run(table: Path, first_line: bytes | None, columns: int) -> bool:
    """Compares the first row's first `columns`. They include a timing, so no two runs agree."""
    with suppress(FileNotFoundError), open(table, "rb") as stream:
        _, old = stream.readline(), stream.readline()
        ours, theirs = (each.strip().split(b",") for each in (first_line or b"", old))
        return bool(old) and ours[:columns] != theirs[:columns]
    return False


def _events() -> tuple[bytes, Callable[[Row], bytes]]:
    """The head of an event file, and a function that gives a row's event."""
    require("tensorboard", "logs", "Writing TensorBoard events")
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    def record(**fields: Any) -> bytes:
        stream = io.BytesIO()
        RecordWriter(stream).write(Event(wall_time=time.time(), **fields).SerializeToString())
        return stream.getvalue()

    def event(row: Row) -> bytes:
        shown = [name for name in row if name != "steps" and not math.isnan(row[name])]
        values = [{"tag": name, "simple_value": row[name]} for name in shown]
        return record(step=row["steps"], summary={"value": values})

    return record(file_version="brain.Event:2"), event
