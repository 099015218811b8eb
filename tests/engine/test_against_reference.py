"""Random sequences of calls, on a BatchEnv and on its slow plain reference."""

import copy
import pickle

import numpy as np
import pytest
from engine.reference import Reference
from engine.toys import Walk
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from processes import run_python
from stepping import MODES, assert_identical

import batchsim

generators = st.integers(0, 2**16).map(np.random.default_rng)
seeds = st.integers(0, 2**70)

BAD_CALLS = [
    lambda env, good: env.step(good[1:]),
    lambda env, good: env.step(np.vstack([good[1:], [0, np.nan]])),
    lambda env, good: env.step(np.vstack([good[1:], [np.inf, 0]]).astype(np.float32)),
    lambda env, good: env.step("left"),
    lambda env, good: env.reset(seed=[*range(len(good) - 1), -1]),
    lambda env, good: env.reset(seed=1, options={"spread": np.nan}),
    lambda env, good: env.reset(seed=1, options={"spread": 9, "reset_mask": [0]}),
    lambda env, good: env.set_attr("stamina", 0.5),
    lambda env, good: env.set_attr("wind", [*good[1:, 0], np.nan]),
    lambda env, good: env.set_attr("position", batchsim.Uniform(0, 1)),
    lambda env, good: env.copy_lanes(0, [len(good) - 1, len(good)]),
    lambda env, good: env.restore(batchsim.make(Walk, len(good) + 1).snapshot()),
]


class EnvAndReference(RuleBasedStateMachine):
    @initialize(
        lanes=st.sampled_from([1, 2, 3, 17, 65, 259]),  # Around vectors, scans and blocks.
        mode=st.sampled_from(MODES),
        stack=st.sampled_from([1, 3]),  # Each depth is compiled apart.
        limit=st.sampled_from([None, 1, 3, 5]),
        rescale=st.sampled_from([None, (0, 4)]),
        fresh_arrays=st.booleans(),
        seed=seeds,
    )
    def make(self, lanes, mode, stack, limit, rescale, fresh_arrays, seed):
        options = {
            "autoreset_mode": mode,
            "frame_stack": stack,
            "max_episode_steps": limit,
            "rescale_action": rescale,
        }
        self.env = batchsim.make(Walk, lanes, copy=fresh_arrays, **options)
        self.reference, self.lanes, self.saved = Reference(lanes, **options), lanes, []
        self.reseed(seed)

    @rule(rng=generators, count=st.integers(1, 7), dtype=st.sampled_from([np.float32, np.float64]))
    def step(self, rng, count, dtype):
        space = self.env.single_action_space
        for _ in range(count):
            actions = rng.uniform(space.low - 0.2, space.high + 0.2, (self.lanes, 2)).astype(dtype)
            *result, info = self.env.step(actions)
            for mask in ("_first", "_gust"):  # Only some versions of Gymnasium get these.
                assert np.all(info.pop(mask, True))
            if "final_obs" in info:  # They hold only where their masks say so.
                info["final_obs"] = info["final_obs"][info["_final_obs"]]
                info["final_info"] = {"gust": info["final_info"]["gust"][info["_final_info"]]}
            assert_identical((*result, info), self.reference.step(actions))

    @rule(seed=seeds)
    def reseed(self, seed):
        expected = self.reference.reset(range(seed, seed + self.lanes), [True] * self.lanes, {})
        assert_identical(self.env.reset(seed=seed)[0], expected)

    @rule(
        rng=generators,
        share=st.sampled_from([0, 0.4, 1]),
        seeded=st.sampled_from([0, 0.5, 1]),
        options=st.sampled_from([{}, {"spread": 2.0}]),
    )
    def reset_some(self, rng, share, seeded, options):
        mask = rng.random(self.lanes) < share
        each = [int(rng.integers(2**63)) if rng.random() < seeded else None for _ in mask]
        observations, info = self.env.reset(seed=each, options={"reset_mask": mask, **options})
        assert_identical(observations, self.reference.reset(each, mask, options))
        assert_identical(info["first"], self.reference.each("elapsed") == 0)

    @rule(
        rng=generators,
        name=st.sampled_from(["wind", "reach", "position", "stamina"]),
        for_all=st.booleans(),
    )
    def set_attr(self, rng, name, for_all):
        values = rng.uniform(0, 3, (self.lanes, 2) if name == "position" else self.lanes)
        values = values.astype(int) if name == "stamina" else values
        self.env.set_attr(name, values[0] if for_all else values)
        for index, lane in enumerate(self.reference.lanes):
            lane.set(name, values[0 if for_all else index])

    @rule(rng=generators)
    def copy_lanes(self, rng):
        targets = rng.permutation(self.lanes)[: self.lanes // 2 + 1]
        sources = rng.integers(0, self.lanes, len(targets))
        self.env.copy_lanes(sources, targets)
        clones = [copy.deepcopy(self.reference.lanes[source]) for source in sources]
        for target, clone in zip(targets, clones, strict=True):
            self.reference.lanes[target] = clone

    @rule()
    def snapshot(self):
        self.saved.append((self.env.snapshot(), pickle.dumps(self.reference)))

    @precondition(lambda self: self.saved)
    @rule(index=st.integers(0, 9))
    def restore(self, index):
        snapshot, reference = self.saved[index % len(self.saved)]
        self.env.restore(snapshot)
        self.reference = pickle.loads(reference)

    @rule(deep=st.booleans())
    def go_on_with_a_copy(self, deep):
        self.env = copy.deepcopy(self.env) if deep else pickle.loads(pickle.dumps(self.env))

    @rule(index=st.integers(0, len(BAD_CALLS) - 1))
    def bad_call(self, index):
        with pytest.raises((ValueError, TypeError)):
            BAD_CALLS[index](self.env, np.zeros((self.lanes, 2)))

    @invariant()
    def both_stand_alike(self):
        assert_identical(self.env.observations, self.reference.each("observation"))
        assert_identical(self.env.first, self.reference.each("elapsed") == 0)
        assert_identical(self.env.ended, self.reference.each("ended"))
        for name in ("position", "stamina", "wind", "reach"):
            assert_identical(self.env.get_attr(name), self.reference.each(name))


def run_sequences(count):
    EnvAndReference.TestCase.settings = settings(
        max_examples=count, stateful_step_count=25, deadline=None, derandomize=True, database=None
    )
    EnvAndReference.TestCase().runTest()


@pytest.mark.parametrize("count", [8, pytest.param(60, marks=pytest.mark.slow)])
def test_any_sequence_of_calls_matches_the_reference(count):
    run_sequences(count)


@pytest.mark.slow
def test_no_sequence_of_calls_indexes_out_of_bounds(tmp_path):
    code = """
        import numba
        from engine.test_against_reference import run_sequences
        run_sequences(20)
        print(numba.config.BOUNDSCHECK)
    """
    assert run_python(code, cwd=tmp_path, NUMBA_BOUNDSCHECK=1) == "1"
