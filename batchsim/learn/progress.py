"""The progress bar of a training run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from batchsim.learn.run import Run


@contextmanager
def progress_bar(run: Run, shown: bool) -> Iterator[Callable[[], None]]:
    """Gives a function that brings the bar, on standard error, up to date."""
    if not shown:
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    status = TextColumn("{task.completed:,} steps, return {task.fields[mean]:.4g}")
    columns = (f"seed {run.seed}", BarColumn(), status, TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("", total=run.total_steps, completed=run.steps, mean=run.recent_return)
        yield lambda: bar.update(task, completed=run.steps, mean=run.recent_return)
