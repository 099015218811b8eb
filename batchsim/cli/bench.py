"""`batchsim bench`: measure speed, beside every installed peer."""

import argparse
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from batchsim.bench.peers import PEERS
from batchsim.bench.results import Results, load_results
from batchsim.bench.tables import as_markdown, as_text
from batchsim.cli.options import TASK_HELP, add_pairs
from batchsim.cli.outputs import check_outputs
from batchsim.engine.protocol import MODES
from batchsim.support import checks
from batchsim.support.files import check_ending
from batchsim.support.plots import check_plot
from batchsim.support.text import printable
from batchsim.tasks import find_task, is_imported

_TASKS = ("CartPole-v1", "Pendulum-v1", "Trading-v0")
_LANES = (1, 16, 256, 4096, 65536)
_LONGEST = 3600.0  # Seconds.
# Flags that stand for an argument of `make`, and have its name as their `dest`.
_OF_MAKE = ("autoreset_mode", "frame_stack", "copy", "state_dtype")
_OF_OUTPUT = ("load", "json", "plot", "markdown")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """A flag that is not given is None or []."""
    add = parser.add_argument
    switch = functools.partial(add, action="store_const", const=True)
    tasks = f"each {TASK_HELP} (default {', '.join(_TASKS)})"
    add("tasks", nargs="*", metavar="TASK", help=tasks)
    _add_list(parser, "--lanes", "N", f"batch sizes (default {','.join(map(str, _LANES))})")
    _add_list(parser, "--threads", "N", "numbers of threads, or auto (the default)")
    add("--mode", dest="autoreset_mode", metavar="MODE", help=f"autoreset: {', '.join(MODES)}")
    add("--stack", dest="frame_stack", type=int, metavar="K", help="frames in an observation")
    switch("--no-copy", dest="copy", const=False, help="reuse the returned arrays")
    switch("--float32", dest="state_dtype", const="float32", help="keep the state in float32")
    add_pairs(parser, "--option", "an option of the task or of make, such as n_symbols=30")
    _add_list(parser, "--peers", "NAME", f"none, or some of {', '.join(PEERS)}")
    add("--seconds", type=float, metavar="S", help="time spent on each figure (default 0.2)")
    add("--timeout", type=float, metavar="S", help="how long to wait for a peer (default 30)")
    switch("--rollouts", help="also time the collection of rollouts")
    switch("--train", help="also time PPO, beside Stable-Baselines3 (minutes)")
    switch("--throughput", help="also time PPO's steps, in one run and in eight, beside Rejax")
    add("--seeds", type=int, metavar="N", help="runs of each trainer, with --train (default 5)")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--plot", type=Path, metavar="FILE", help="save a plot, as .png, .svg or .pdf")
    switch("--markdown", help="print the tables as Markdown")
    add("--load", type=Path, metavar="FILE", help="show saved results instead of measuring")


def run(args: argparse.Namespace) -> None:
    if args.json or args.plot:
        _check_outputs(args)
    given = {name for name, value in vars(args).items() if value is not None and value != []}
    if args.load and given - set(_OF_OUTPUT):
        raise ValueError("--load measures nothing: give it only --json, --plot or --markdown")
    results = load_results(args.load) if args.load else _measure(args)
    try:
        if args.json:
            results.save(args.json)
    finally:  # If either printing or saving the results fails, the other still happens.
        print(as_markdown(results) if args.markdown else as_text(results), flush=True)
    if args.plot:
        from batchsim.bench.plot import plot_speeds

        plot_speeds(results, args.plot)


def _add_list(parser: argparse.ArgumentParser, flag: str, item: str, summary: str) -> None:
    parser.add_argument(flag, nargs="+", action="extend", metavar=item, help=summary)


def _items(words: list[str] | None) -> list[str]:
    """A flag's values, whether given as separate words or joined by commas."""
    return list(dict.fromkeys(item.strip() for word in words or () for item in word.split(",")))


def _count(flag: str, item: str) -> int:
    try:
        number = int(item)
    except ValueError:
        raise ValueError(f"{flag} takes whole numbers, as in {flag} 1,16, not {item!r}") from None
    return checks.integer(flag, number)


def _check_outputs(args: argparse.Namespace) -> None:
    check_outputs([args.json, args.plot], [args.load], args.tasks, dict(args.option))
    if args.json:
        check_ending(args.json, "JSON", (".json", ".txt"))
    if args.plot:
        check_plot(args.plot)


def _plan_fields(args: argparse.Namespace) -> dict[str, Any]:
    options = {name: value for name in _OF_MAKE if (value := getattr(args, name)) is not None}
    if twice := options.keys() & dict(args.option):
        raise ValueError(f"{min(twice)} is given twice: by its own flag, and as an --option")
    options |= dict(args.option)
    for name, flag in (("num_envs", "--lanes"), ("num_threads", "--threads"), ("task", "TASK")):
        if name in options:
            raise ValueError(f"give {name} as {flag}, not as an --option")
    tasks = list(dict.fromkeys(args.tasks or _TASKS))
    if not args.tasks and args.state_dtype:
        tasks = [task for task in tasks if find_task(task).allows_float32_state]
    lanes = sorted({_count("--lanes", item) for item in _items(args.lanes)})
    if not lanes:  # Each lane of a Gymnasium env has its first reset in Python.
        lanes = list(_LANES[:-1] if any(is_imported(find_task(t)) for t in tasks) else _LANES)
    threads = [None if n == "auto" else _count("--threads", n) for n in _items(args.threads)]
    fields: dict[str, Any] = {"tasks": tasks, "lanes": lanes, "options": options}
    fields["threads"] = list(dict.fromkeys(threads)) or [None]
    if peers := _items(args.peers):
        checks.known_names("peer", peers, ["none", *PEERS])
        if "none" in peers and len(peers) > 1:
            raise ValueError("--peers takes none, or some names, but not both")
        if peers == ["none"] and args.timeout is not None:
            raise ValueError("--timeout is for the peers, and --peers none leaves them out")
        fields["peers"] = [name for name in peers if name != "none"]
    for name in ("seconds", "timeout"):
        if (seconds := getattr(args, name)) is not None:
            fields[name] = checks.real(f"--{name}", seconds, 0.001, _LONGEST)
    return fields


def _measure(args: argparse.Namespace) -> Results:
    from batchsim.bench.measure import BenchPlan, measure

    plan = BenchPlan(**_plan_fields(args))
    seeds = checks.integer("--seeds", 5 if args.seeds is None else args.seeds, 1, 1000)
    if args.seeds is not None and not args.train:
        raise ValueError("--seeds needs --train")
    extras = bool(args.rollouts) + 2 * bool(args.train) + 2 * bool(args.throughput)
    if extras and plan.options:
        raise ValueError(
            f"--rollouts, --train and --throughput use default envs, without {min(plan.options)}"
        )
    stages = plan.stages + len(plan.tasks) * extras
    with _progress_bar(stages) as announce:
        results = measure(plan, announce)
        if args.throughput:
            from batchsim.bench.throughput import add_throughput

            add_throughput(results, plan, announce)
        if args.rollouts or args.train:
            from batchsim.bench.measure_learning import add_rollouts, add_training

            # Rollouts come last, since they bring PyTorch into this process.
            if args.train:
                add_training(results, plan, seeds, announce)
            if args.rollouts:
                add_rollouts(results, plan, announce)
    return results


@contextmanager
def _progress_bar(stages: int) -> Iterator[Callable[[str], None]]:
    """Drawn only between stages: a thread that redrew it would be timed too."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda stage: None
        return
    columns = (BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False))
    with Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=stages)
        done = iter(range(stages))
        yield lambda stage: bar.update(
            task, description=printable(stage), completed=next(done), refresh=True
        )
