"""`batchsim eval`: measure a saved policy's return."""

import argparse
import math
import os

from batchsim.cli.options import add_task, env_for, names_task
from batchsim.engine.state.seeds import derive_seeds
from batchsim.learn.nn.policy import load_policy
from batchsim.learn.rollout.evaluation import evaluate
from batchsim.support import checks

_MAX_LANES = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", help="a file saved by `batchsim train`")
    add_task(parser, nargs="?")
    parser.add_argument("--episodes", type=int, default=100, metavar="N", help="default 100")
    parser.add_argument("--seed", type=int, default=0, help="default 0")


def run(args: argparse.Namespace) -> None:
    episodes = checks.integer("--episodes", args.episodes)
    if names_task(args.policy) and not os.path.exists(args.policy):
        raise ValueError(
            f"eval takes a policy file, not a task: `batchsim train {args.policy}` saves one"
        )
    policy = load_policy(args.policy)
    env = env_for(policy, args, min(episodes, _MAX_LANES))
    result = evaluate(policy, env, episodes, derive_seeds(args.seed, env.num_envs))
    returns = result.returns
    error = returns.std(ddof=1) / math.sqrt(episodes) if episodes > 1 else math.nan
    print(f"episodes     {episodes:,}")
    print(f"mean return  {returns.mean():.5g} (standard error {error:.2g})")
    print(f"range        {returns.min():.5g} to {returns.max():.5g}")
    print(f"mean length  {result.lengths.mean():.5g}")
