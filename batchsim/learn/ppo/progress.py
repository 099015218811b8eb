"""The progress bar of a training run."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from batchsim.learn.ppo.run import Run


@contextmanager
def progress_bar(run: Run, shown: bool) -> Iterator[Callable[[], None]]:
    """Gives a function that brings the bar, on standard error, up to date."""
    if not shown:
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    status = TextColumn("{task.completed:,} steps{task.fields[returns]}")
    columns = (f"seed {run.seed}", BarColumn(), status, TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("", total=run.total_steps, completed=run.steps, returns=_returns(run))
        yield lambda: bar.update(task, completed=run.steps, returns=_returns(run))


def _returns(run: Run) -> str:
    means = {"return": run.recent_return, "greedy return": run.eval_return}
    return "".join(f", {name} {mean:.4g}" for name, mean in means.items() if not math.isnan(mean))
