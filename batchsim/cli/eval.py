"""`batchsim eval`: measure a saved policy's return."""

import argparse
import math
import os
from functools import partial
from typing import Any

import numpy as np

from batchsim.cli.options import add_ignore, add_infos, add_task, as_asked, env_for, names_task
from batchsim.learn.policy import load_policy
from batchsim.learn.rollout import Evaluation, evaluate
from batchsim.support import checks
from batchsim.support.text import printable

_MAX_LANES = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", help="a file saved by `batchsim train`")
    add_task(parser, nargs="?")
    parser.add_argument("--episodes", type=int, default=100, metavar="N", help="default 100")
    parser.add_argument("--seed", type=int, default=0, help="default 0")
    parser.add_argument(
        "--opponent",
        metavar="POLICY",
        help="with several agents, who acts for the others: a policy's file, or `random`",
    )
    parser.add_argument(
        "--seat",
        type=int,
        metavar="AGENT",
        help="whom the policy acts for; by default each",
    )
    add_infos(parser, "to report at the ends of episodes")
    add_ignore(parser)


def run(args: argparse.Namespace) -> None:
    episodes = checks.integer("--episodes", args.episodes)
    if names_task(args.policy) and not os.path.exists(args.policy):
        raise ValueError(
            f"eval takes a policy file, not a task: `batchsim train {args.policy}` saves one"
        )
    if args.seat is not None and args.opponent is None:
        raise ValueError("--seat needs --opponent: a policy's file, or `random`")
    policy = load_policy(args.policy)
    env = env_for(policy, args, min(episodes, _MAX_LANES))
    policy = as_asked(policy, args)
    play = partial(evaluate, policy, env, episodes, args.seed, infos=dict(args.info))
    if args.opponent is None:
        return _report(play())
    opponent: Any = (
        args.opponent if args.opponent == "random" else as_asked(load_policy(args.opponent), args)
    )
    seats = range(env.agents.count if env.agents else 1) if args.seat is None else [args.seat]
    for seat in seats:
        _report(play(opponent=opponent, seat=seat), seat)


def _report(result: Evaluation, seat: int | None = None) -> None:
    returns = result.returns
    if seat is not None:
        print(f"seat         {seat}")
    print(f"episodes     {len(returns):,}")
    if returns.ndim == 1:
        print(f"mean return  {_mean(returns)}")
        print(f"range        {returns.min():.5g} to {returns.max():.5g}")
    else:
        for agent, own in enumerate(returns.T):
            print(f"mean return  {_mean(own)} for agent {agent}")
    if seat is not None:
        lead = returns[:, seat] - np.delete(returns, seat, axis=1).max(axis=1)
        won, drawn, lost = (np.mean(each) for each in (lead > 0, lead == 0, lead < 0))
        print(f"outcomes     {won:.1%} won, {drawn:.1%} drawn, {lost:.1%} lost")
    print(f"mean length  {result.lengths.mean():.5g}")
    for name, values in result.infos.items():
        each = values.reshape(len(values), -1).mean(axis=1, dtype=float)
        print(f"{printable(name):<12} {_mean(each[~np.isnan(each)])}")


def _mean(values: np.ndarray) -> str:
    error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return f"{values.mean() if len(values) else math.nan:.5g} (standard error {error:.2g})"
