"""`batchsim render`: save a GIF of a policy, or of random actions, playing."""

import argparse
import math
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from batchsim.cli.options import add_ignore, add_task, as_asked, env_for, names_task, whole
from batchsim.cli.outputs import check_outputs, default_kept
from batchsim.engine.env import BatchEnv
from batchsim.learn.policy import Player, Policy, load_policy
from batchsim.learn.rollout import RandomPlay
from batchsim.learn.rollout.collection import ask_now
from batchsim.support import checks
from batchsim.support.extras import require
from batchsim.support.files import atomic_write
from batchsim.support.machine import check_memory
from batchsim.support.text import printable
from batchsim.tasks import find_task, make
from batchsim.tasks.gymnasium_envs import with_seed

_MAX_LANES, _MAX_STEPS, _EPISODE_STEPS = 64, 100_000, 1000
_USUAL_NAME = "batchsim.gif"
_SHORTEST_FRAME_MS = 20  # Viewers slow anything quicker down.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "policy", help="a file saved by `batchsim train`; or a task, to act at random"
    )
    add_task(parser, nargs="?")
    parser.add_argument("--out", metavar="FILE", help=f"default {_USUAL_NAME}")
    parser.add_argument("--lanes", type=int, default=1, metavar="N", help="side by side; default 1")
    parser.add_argument(
        "--steps",
        type=whole,
        metavar="N",
        help=f"default: until each lane has ended an episode, or {_EPISODE_STEPS:,}",
    )
    parser.add_argument("--seed", type=int, default=0, help="default 0")
    add_ignore(parser)


def run(args: argparse.Namespace) -> None:
    lanes = checks.integer("--lanes", args.lanes, 1, _MAX_LANES)
    seed, one_episode = checks.integer("--seed", args.seed, 0), args.steps is None
    steps = _EPISODE_STEPS if one_episode else checks.integer("--steps", args.steps, 1, _MAX_STEPS)
    out = _USUAL_NAME if args.out is None else args.out
    if not out.lower().endswith(".gif"):
        raise ValueError(f"--out must end in .gif, not {out!r}")
    if taken := dict(args.option).keys() & {"num_envs", "autoreset_mode"}:
        raise ValueError(f"--option cannot set {min(taken)}; --lanes and --steps decide that")
    policy = None if names_task(args.policy) and not args.task else load_policy(args.policy)
    options = (policy.options if policy else {}) | dict(args.option)
    check_outputs([Path(out)], [args.policy], [args.task or args.policy], options)
    images = require("PIL.Image", "plot", "Saving a GIF")
    env, act = _player(args, policy, lanes, seed, "disabled" if one_episode else "next_step")

    with default_kept(Path(out), args.out is None) as path, atomic_write(path) as stream:
        frames = islice(_frames(env, act, seed), steps + 1)
        first = images.fromarray(next(frames))
        # Pillow keeps every frame, at a byte a pixel, and at times a second copy.
        check_memory(2 * first.width * first.height * steps, f"a GIF of {steps:,} such frames")
        rest = [images.fromarray(f).quantize(method=images.Quantize.FASTOCTREE) for f in frames]
        duration = max(round(1000 / env.metadata["render_fps"], -1), _SHORTEST_FRAME_MS)
        first.save(stream, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
    print(f"saved {len(rest):,} steps of {printable(env.task.name)} to {printable(out)}")


def _player(
    args: argparse.Namespace, policy: Policy | None, lanes: int, seed: int, mode: str
) -> tuple[BatchEnv, Callable[..., Any]]:
    """The env, and what chooses its actions, as for `collect`."""
    settings: dict[str, Any] = {"autoreset_mode": mode, "render_mode": "rgb_array"}
    if policy is None:
        if args.ignore:
            raise ValueError("--ignore needs a policy")
        options = dict(args.option) | settings
        env = make(with_seed(find_task(args.policy), seed), lanes, **options)
        return env, RandomPlay(env, np.random.default_rng(seed))
    env = env_for(policy, args, lanes, **settings)
    policy = as_asked(policy, args)
    policy.check_env(env)
    return env, Player(policy)


def _frames(env: BatchEnv, act: Callable[..., Any], seed: int) -> Iterator[np.ndarray]:
    env.reset_batch(seed)
    yield _tiled(env)
    while not (env.autoreset_mode.value == "Disabled" and env.ended.all()):
        answer = ask_now(act, env)
        env.step(answer[0] if isinstance(act, Player) else answer)
        yield _tiled(env)


def _tiled(env: BatchEnv) -> np.ndarray:
    frames = list(env.render())
    across = math.ceil(math.sqrt(len(frames)))
    frames += [np.full_like(frames[0], 255)] * (-len(frames) % across)
    return np.vstack([np.hstack(frames[at : at + across]) for at in range(0, len(frames), across)])
