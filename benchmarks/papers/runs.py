"""Training with the default settings, and scoring in the packages' own Python."""

from typing import NamedTuple

import numpy as np

import batchsim

EPISODES = 100

_FIRST_SEED = 10**6
_CURVE_POINTS = 100


class ScoredRun(NamedTuple):
    seed: int
    score: float
    """The final policy's mean return."""
    seconds: float
    curve: list
    """Pairs of the steps taken and the return in training."""


def scored_runs(task, seeds, steps, episodes=EPISODES):
    """One for each seed. A failure or a Ctrl-C is raised after the runs that had finished."""
    trials = batchsim.sweep(task.build, seeds, total_steps=steps, **task.settings)
    for trial in trials:
        if not trial.error:
            score = returns_in_python(trial.policy, task.build, episodes).mean()
            yield ScoredRun(trial.seed, float(score), trial.seconds, _curve(trial.history))
    if trials.interrupted:
        raise KeyboardInterrupt
    if errors := [f"seed {trial.seed}: {trial.error}" for trial in trials if trial.error]:
        raise RuntimeError("\n".join(errors))


def returns_in_python(policy, build, episodes):
    """The greedy returns of Python envs side by side. Each plays one episode, however long."""
    envs = [build() for _ in range(episodes)]
    observations = np.array([env.reset(seed=_FIRST_SEED + i)[0] for i, env in enumerate(envs)])
    returns, playing, state = np.zeros(episodes), np.ones(episodes, bool), None
    while playing.any():
        actions, state = policy.predict(observations, state)
        for i in np.flatnonzero(playing):
            observations[i], reward, terminated, truncated, _ = envs[i].step(actions[i])
            returns[i] += reward
            playing[i] = not (terminated or truncated)
    return returns


def _curve(history):
    """Means over stretches of updates, from the first episode's end on."""
    points = np.column_stack([history["steps"], history["return"]])
    points = points[~np.isnan(history["return"])]
    stretches = np.array_split(points, _CURVE_POINTS)
    return [each.mean(axis=0).round(4).tolist() for each in stretches if len(each)]
