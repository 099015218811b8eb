"""What a run reports as it goes: a progress bar, progress.csv and TensorBoard events."""

import csv
import io
import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from batchsim.learn.train.experiments.infos import evaluated
from batchsim.learn.train.plan import LOG_EVENTS, LOG_TABLE
from batchsim.learn.train.saving import NotWritten
from batchsim.learn.train.state import RunState
from batchsim.support.extras import require
from batchsim.support.files import atomic_write
from batchsim.support.keeping import has_contents, set_aside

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
    those that a killed run logged after its last checkpoint. If they fall behind, as on a full
    disk, training goes on, and they are written anew as it ends.
    """
    if (folder := state.plan.log_dir) is None:
        yield lambda: None
        return
    contents = _begin(folder, state)
    with ExitStack() as files:
        streams = {files.enter_context(open(p, "ab", 0)): encode for p, encode in contents.items()}

        def log() -> None:
            (row,) = _rows(state, state.updates - 1)
            for stream, encode in list(streams.items()):
                try:
                    if stream.write(data := encode(row)) < len(data):
                        raise OSError("the disk is full")
                except OSError as error:
                    warnings.warn(f"{stream.name} waits for the run's end: {error}", stacklevel=2)
                    del streams[stream]

        yield log
    if len(streams) < len(contents) or not all(path.exists() for path in contents):
        try:
            _begin(folder, state)
        except OSError as error:
            raise NotWritten(f"the logs were not written: {error}") from None


def _rows(state: RunState, first: int) -> list[Row]:
    """The updates from number `first` on."""
    rows = [dict(zip(state.columns, row, strict=True)) for row in state.rows[first:]]
    for name, values in state.infos.history.items():
        at_steps = state.infos.evaluations[name]
        for row, value in zip(rows, values[first:], strict=True):
            row[name], row[evaluated(name)] = value, at_steps.get(int(row["steps"]), math.nan)
    for name, scores in (
        ("eval_return", state.evaluations),
        ("validation_score", state.validations),
    ):
        at_steps = dict(scores[-len(rows) :])
        for row in rows:
            row["steps"] = int(row["steps"])
            row[name] = at_steps.get(int(row["steps"]), math.nan)
    return rows


def _begin(folder: Path, state: RunState) -> dict[Path, Callable[[Row], bytes]]:
    """Write the files from the run's history. Returns each one's path, and how it encodes a row."""
    rows, columns = _rows(state, 0), [*state.columns, *state.infos.history]
    if state.evaluates or state.evaluations:
        columns += map(evaluated, ["return", *state.infos.history])
    columns += ["validation_score"] * bool(state.validations)

    def line(row: Row) -> bytes:
        return (",".join(str(row[name]) for name in columns) + "\n").encode()

    folder.mkdir(parents=True, exist_ok=True)
    table, header = folder / LOG_TABLE, _header(columns)
    earlier = list(folder.glob(LOG_EVENTS.format("*")))
    files: dict[Path, tuple[bytes, Callable[[Row], bytes]]] = {table: (header, line)}
    try:
        # TensorBoard notices a new name, and not a file that has become shorter.
        files[folder / LOG_EVENTS.format(time.time_ns())] = _events()
    except ImportError as error:
        warnings.warn(f"only {LOG_TABLE} is written. {error}", stacklevel=6)
    _keep_others(table, earlier, [header, *map(line, rows)], len(state.columns))
    for path, (head, encode) in files.items():
        with atomic_write(path) as stream:
            stream.writelines([head, *map(encode, rows)])
    if len(files) > 1:
        for path in set(earlier) - files.keys():
            path.write_bytes(b"")  # If it were deleted, a TensorBoard that reads it would stall.
    return {path: encode for path, (_, encode) in files.items()}


def _header(columns: list[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(columns)
    return text.getvalue().encode()


def _keep_others(table: Path, events: list[Path], lines: list[bytes], columns: int) -> None:
    """Set aside what the old files hold beyond these `lines`, going by their first `columns`.

    Those include a timing, so no two runs agree.
    """
    found = table.read_bytes().splitlines() if has_contents(table) else []
    old, new = ([line.strip().split(b",")[:columns] for line in each] for each in (found, lines))
    if old and old == new[: len(old)]:
        return
    if old[:2] == new[:2]:  # This run's, from after its checkpoint. TensorBoard is not to show it.
        set_aside([table], in_folder=True, quietly=True)
    else:
        set_aside([table, *events], in_folder=True)


def _events() -> tuple[bytes, Callable[[Row], bytes]]:
    """The head of an event file, and a function that gives a row's event."""
    require("tensorboard", "logs", "Writing TensorBoard events")
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.summary.writer.record_writer import RecordWriter

    def record(**fields: Any) -> bytes:
        stream = io.BytesIO()
        RecordWriter(stream).write(Event(wall_time=time.time(), **fields).SerializeToString())
        return stream.getvalue()

    def event(row: Row) -> bytes:
        shown = [name for name in row if name != "steps" and not math.isnan(row[name])]
        values = [{"tag": name, "simple_value": row[name]} for name in shown]
        return record(step=row["steps"], summary={"value": values})

    # A start makes a TensorBoard that is watching forget the earlier files' events. It ignores the
    # first that it sees, and those files may have none.
    start = record(step=0, session_log={"status": SessionLog.START})
    return record(file_version="brain.Event:2") + 2 * start, event
