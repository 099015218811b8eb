"""Trains on MinAtar and POPGym with the default settings, and prints a table of the scores.

Each task's runs are saved as they are scored, beside those of other seeds. So the work can be split
by task or by seed, and --load then reports on all of it.
"""

import argparse
import json
import sys
from pathlib import Path

from batchsim.support.files import atomic_write
from batchsim.support.plots import check_plot

from .report import plot, table
from .runs import EPISODES, ScoredRun, scored_runs
from .tasks import PAPERS


def parser():
    parser = argparse.ArgumentParser("python -m benchmarks.papers", description=__doc__)
    add = parser.add_argument
    add("--tasks", nargs="+", choices=PAPERS, default=list(PAPERS), help="by default, all")
    add("--seeds", nargs="+", type=int, default=range(5), help="by default, 0 1 2 3 4")
    add("--steps", type=int, help="for each run; by default, 10M on MinAtar and 5M on POPGym")
    add("--episodes", type=int, default=EPISODES, help="that score each policy")
    add("--folder", type=Path, default=Path(".benchmarks/papers"), help="for the JSON files")
    add("--load", action="store_true", help="train nothing: report the saved runs of these seeds")
    add("--plot", type=Path, help="a .png or .svg file for the learning curves")
    return parser


def load(path):
    """The saved runs, by seed."""
    saved = json.loads(path.read_text()) if path.exists() else []
    return {run["seed"]: ScoredRun(**run) for run in saved}


def add_to(path, run):
    runs = load(path) | {run.seed: run}
    with atomic_write(path) as stream:
        stream.write(json.dumps([each._asdict() for each in runs.values()]).encode())


def main():
    args, results = parser().parse_args(), {}
    if args.plot:
        check_plot(args.plot)
    for name in args.tasks:
        steps = args.steps or PAPERS[name].steps
        path = args.folder / f"{name}-{steps}.json"
        if not args.load:
            args.folder.mkdir(parents=True, exist_ok=True)
            for run in scored_runs(PAPERS[name], args.seeds, steps, args.episodes):
                add_to(path, run)
                print(f"{name}, seed {run.seed}: {run.score:.4g}", file=sys.stderr)
        saved = load(path)
        if runs := [saved[seed] for seed in args.seeds if seed in saved]:
            results[name] = runs
    if not results:
        sys.exit(f"{args.folder} holds no runs of these tasks, seeds and steps")
    print(table(results))
    if args.plot:
        plot(results, args.plot)


if __name__ == "__main__":
    main()
