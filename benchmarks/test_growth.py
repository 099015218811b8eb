"""Time and memory at ten times the size, and the memory of a million lanes."""

import timeit

import pytest

from batchsim import make
from batchsim.bench.stepping import env_loop, warm_loop

USUAL = {
    "CartPole-v1": {"lanes": 16384, "steps": 200},
    "Trading-v0": {"lanes": 1024, "steps": 120, "n_symbols": 4, "n_days": 120},
}


def job(task, lanes, steps, **options):
    """From `make` on. A longer panel is traded to its end, and a wider one with as much money."""
    if options:
        steps = steps * options["n_days"] // USUAL[task]["n_days"]
        options["max_weight"] = 2 / options["n_symbols"]
    assert env_loop(make(task, lanes, num_threads=1, **options)).run(calls=steps).calls == steps


@pytest.mark.parametrize(("task", "size"), [(task, size) for task in USUAL for size in USUAL[task]])
def test_ten_times_the_size(benchmark, figure, memory, quick, task, size):
    usual, rounds = USUAL[task], 1 if quick else 5
    larger = usual | {size: 10 * usual[size]}
    jobs = [lambda sizes=sizes: job(task, **sizes) for sizes in (usual, larger)]
    benchmark.pedantic(jobs[0], rounds=rounds, warmup_rounds=1)
    short, long = (min(timeit.repeat(each, number=1, repeat=rounds)) for each in jobs)
    small, large = (memory(each)[1] for each in jobs)
    figure(f"{task}, time at ten times the {size}", long / short, at_most=12.5)
    figure(f"{task}, peak memory at ten times the {size}", large / small)
    assert large <= (1.05 if size == "steps" else 10.5) * small


def test_a_million_lanes(time_step, figure, memory):
    lanes = 10**6
    loop = warm_loop(make("CartPole-v1", lanes))
    time_step(loop)

    def stepped():
        env = make("CartPole-v1", lanes)
        env.reset(seed=0)
        return env, env.step(loop.pool[0])

    held, peak = memory(stepped)
    name = "CartPole-v1, a million lanes, bytes for each"
    figure(f"{name}, with one step's results", held / lanes, at_most=200, unit=" B")
    figure(f"{name}, at the peak", peak / lanes, unit=" B")
    assert held < 200 * lanes
