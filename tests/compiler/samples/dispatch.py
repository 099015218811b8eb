"""Jobs with deadlines wait in a queue. The agent picks the rule by which idle servers take them."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim


class Server(NamedTuple):
    speed: float
    cost: float


class Job(NamedTuple):
    work: float
    due: float
    value: float


SERVERS = [Server(speed=2.0, cost=0.3), Server(1.0, 0.1), Server(0.5, 0.02)]
CAPACITY = 8
SHORTEST, EARLIEST, RICHEST, OLDEST = range(4)


def prioritise(jobs, rule):
    if rule == SHORTEST:
        jobs.sort(key=lambda job: job.work)
    elif rule == EARLIEST:
        jobs.sort(key=lambda job: job.due)
    elif rule == RICHEST:
        jobs = sorted(jobs, key=lambda job: job.value / job.work, reverse=True)
    return jobs


class Dispatch(batchsim.Task):
    observation_space = Box(0, np.inf, (len(SERVERS) + 7,))
    action_space = Discrete(4)
    max_episode_steps = 60

    class State:
        queue = np.zeros((CAPACITY, 3))
        waiting: int
        backlog = np.zeros(len(SERVERS))
        arrivals = np.zeros(4)
        clock: int

    class Params:
        rate: float = 1.6

    class Info:
        dropped: int

    def reset(state, rng):
        state.backlog = rng.exponential(1.0, len(SERVERS))

    def step(state, params, action, rng, info):
        state.clock += 1
        jobs = prioritise([Job(*row) for row in state.queue[: state.waiting]], action)

        reward = 0.0
        for index, server in enumerate(SERVERS):
            if state.backlog[index] == 0 and len(jobs) > 0:
                job = jobs.pop(0)
                state.backlog[index] = job.work
                on_time = state.clock + job.work / server.speed <= job.due
                reward += job.value * on_time - server.cost * job.work
        speeds = np.array([server.speed for server in SERVERS])
        state.backlog = np.maximum(state.backlog - speeds, 0)

        rush_hour = 1 + 0.5 * np.sin(2 * np.pi * state.clock / 24)
        count = rng.poisson(params.rate * rush_hour)
        state.arrivals = np.roll(state.arrivals, 1)
        state.arrivals[0] = count
        for _ in range(count):
            work = rng.gamma(2.0, 1.0)
            jobs.append(Job(work, state.clock + work + rng.uniform(1, 6), rng.lognormal(0, 0.5)))

        kept = [job for job in jobs if job.due > state.clock][:CAPACITY]
        info.dropped = len(jobs) - len(kept)
        state.queue.fill(0)
        for slot, job in enumerate(kept):
            state.queue[slot] = job
        state.waiting = len(kept)
        return reward - 0.5 * info.dropped, False

    def observe(state):
        work = state.queue[: state.waiting, 0]
        summary = [work.mean(), np.median(work)] if work.size else [0, 0]
        return np.array([*state.backlog, *state.arrivals, state.waiting / CAPACITY, *summary])
