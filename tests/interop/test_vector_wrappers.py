"""Each of Gymnasium's vector wrappers, in each mode, on a batch and on its own SyncVectorEnv."""

import re

import gymnasium
import numpy as np
import pytest
from engine.wide import Clocks, clock_of
from gymnasium import wrappers as single
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector
from learn.toys import Clock

import batchsim
from batchsim.interop.single import SingleEnv

VERSION = tuple(map(int, re.findall(r"\d+", gymnasium.__version__)[:2]))
NEXT_STEP, SAME_STEP, DISABLED = AutoresetMode
LANES = 3

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


class Picture(Clocks):
    observation_space = Box(0, 255, (4, 4, 3), np.uint8)

    def observe(state):
        return np.arange(48).reshape(4, 4, 3) + 30 * state.ticks


# The task, and how to wrap it. Lanes end at different times, so that resets are partial.
WRAPPERS = {
    "ClipAction": ("Pendulum-v1", ()),
    "RescaleAction": ("Pendulum-v1", (0.0, 1.0)),
    "TransformAction": ("Pendulum-v1", (np.negative,)),
    "VectorizeTransformAction": ("Pendulum-v1", (single.ClipAction,)),
    "ClipReward": (Clocks, (1.0, 2.0)),
    "TransformReward": (Clocks, (np.negative,)),
    "VectorizeTransformReward": (Clocks, {"wrapper": single.ClipReward, "min_reward": 1}),
    "NormalizeReward": (Clocks, ()),
    "NormalizeObservation": (clock_of("vector"), ()),
    "RescaleObservation": (clock_of("vector"), (0.0, 1.0)),
    "TransformObservation": (clock_of("vector"), (np.sqrt,)),
    "VectorizeTransformObservation": (Clocks, (single.FlattenObservation,)),
    "DtypeObservation": (Picture, (np.float32,)),
    "FilterObservation": (Clocks, (["image", "choice"],)),
    "FlattenObservation": (Clocks, ()),
    "GrayscaleObservation": (Picture, ()),
    "ReshapeObservation": (Picture, ((48,),)),
    "ResizeObservation": (Picture, ((2, 2),)),
}
TESTED_APART = {"RecordEpisodeStatistics", "DictInfoToList", "NumpyToTorch", "ArrayConversion"}
TESTED_APART |= {"RecordVideo", "HumanRendering"}
FOR_JAX_ENVS = {"JaxToNumpy", "JaxToTorch"}


def options_of(task, lane=slice(None)):
    own = {"max_episode_steps": 4} if isinstance(task, str) else {"length": [2, 3, 5][lane]}
    return {"compiled": False, **own}


def batch(task, mode, **options):
    return batchsim.make(task, LANES, autoreset_mode=mode, **options_of(task), **options)


def sync(task, mode):
    def maker(lane):
        return lambda: SingleEnv(task, **options_of(task, lane))

    return SyncVectorEnv(list(map(maker, range(LANES))), autoreset_mode=mode)


def play(env, steps=12, convert=lambda actions: actions):
    """What the env shows, step by step. In disabled mode the lanes that end are reset."""
    space = env.action_space
    space.seed(0)
    yield env.reset(seed=3)[:1]
    for _ in range(steps):
        yield (step := env.step(convert(space.sample())))
        ended = step[2] | step[3]
        if env.unwrapped.autoreset_mode is DISABLED and ended.any():
            yield env.reset(options={"reset_mask": ended})[:1]


def test_every_stock_wrapper_is_covered():
    assert set(vector.__all__) <= WRAPPERS.keys() | TESTED_APART | FOR_JAX_ENVS


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper_does_what_it_does_on_gymnasiums_batch(name, mode):
    if name == "ResizeObservation":
        pytest.importorskip("cv2")
    task, arguments = WRAPPERS[name]

    def wrap(env):
        wrapper = getattr(vector, name)
        return (
            wrapper(env, **arguments) if isinstance(arguments, dict) else wrapper(env, *arguments)
        )

    if "Observation" in name and (mode is SAME_STEP or (mode is DISABLED and "Normal" in name)):
        with pytest.raises((AssertionError, ValueError)):
            wrap(batch(task, mode))
        return
    # Reused arrays are the harder case: some wrappers keep them, and some write into them.
    steps = play(wrap(batch(task, mode, copy=False)), 7), play(wrap(sync(task, mode)), 7)
    for ours, theirs in zip(*steps, strict=True):
        np.testing.assert_equal(ours[:4], theirs[:4])


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_episode_statistics_are_the_true_ones(mode, copy):
    env = vector.RecordEpisodeStatistics(
        vector.TransformReward(batch(Clocks, mode, copy=copy), np.ones_like)
    )
    lengths = [set() for _ in range(LANES)]
    for step in play(env, 14):
        if len(step) > 1 and (episode := step[4].get("episode")):
            np.testing.assert_array_equal(episode["r"], episode["l"])
            for lane in np.flatnonzero(step[4]["_episode"]):
                lengths[lane].add(episode["l"][lane])
    # Before 1.4, the wrapper takes the first step after a same-step reset for a reset row.
    drops_a_step = mode is SAME_STEP and VERSION < (1, 4)
    assert lengths == [{length, length - drops_a_step} for length in (2, 3, 5)]


@pytest.mark.parametrize("key", ["episode", "statistics"])
@pytest.mark.parametrize("kind", ["batch", "without masks", "python"])
def test_a_frozen_lane_is_not_recorded_as_more_episodes(kind, key):
    makers = [lambda n=n: SingleEnv(Clocks, **options_of(Clocks, n)) for n in range(LANES)]
    python = batchsim.from_gymnasium(makers, autoreset_mode=DISABLED)
    inner = python if kind == "python" else batch(Clocks if kind == "batch" else Clock, DISABLED)
    env = vector.RecordEpisodeStatistics(inner, stats_key=key)
    env.reset()
    actions = np.zeros(LANES, int)
    env.step(actions)
    ended = env.step(actions)[2]
    with pytest.raises(gymnasium.error.ResetNeeded, match="lane 0 has ended"):
        env.step(actions)
    env.reset(options={"reset_mask": ended})
    env.step(actions)
    assert list(env.length_queue) == [2, 3]


@pytest.mark.parametrize("mode", AutoresetMode)
def test_dict_info_to_list(mode):
    takes_dicts = gymnasium.__version__ not in ("1.2.0", "1.2.1")
    task = Clocks if takes_dicts else clock_of("number")
    steps = play(vector.DictInfoToList(batch(task, mode))), play(batch(task, mode))
    for listed, plain in zip(*steps, strict=True):
        for lane, info in enumerate(listed[4] if len(listed) > 1 else ()):
            assert info["first"] == plain[4]["first"][lane]
            np.testing.assert_array_equal(info["action_mask"], plain[4]["action_mask"][lane])
            assert ("final_obs" in info) == (mode is SAME_STEP and plain[2][lane])
            if "final_obs" in info:
                got, wanted = (
                    each["final_obs"]["number"] if takes_dicts else each["final_obs"]
                    for each in (info, plain[4])
                )
                assert got == wanted[lane]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", ["NumpyToTorch", "ArrayConversion"])
def test_conversion_to_torch(name, mode):
    torch = pytest.importorskip("torch")
    pytest.importorskip("array_api_compat")
    arguments = (np, torch) if name == "ArrayConversion" else ()
    env = getattr(vector, name)(batch(Clocks, mode), *arguments)
    for ours, plain in zip(
        play(env, 8, torch.as_tensor), play(batch(Clocks, mode), 8), strict=True
    ):
        for key, part in plain[0].items():
            assert torch.equal(ours[0][key], torch.as_tensor(part))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(same-step|Overwriting)")
@pytest.mark.parametrize("mode", AutoresetMode)
def test_record_video(mode, tmp_path):
    moviepy = pytest.importorskip("moviepy")
    if not hasattr(vector, "RecordVideo"):
        pytest.skip("this Gymnasium has no vector RecordVideo")
    inner = batch("CartPole-v1", mode, render_mode="rgb_array")
    env = vector.RecordVideo(inner, str(tmp_path), episode_trigger=lambda episode: episode == 0)
    for _ in play(env, 6):
        pass
    env.close()
    with moviepy.VideoFileClip(str(tmp_path / "rl-video-episode-0.mp4")) as clip:
        assert round(clip.duration * clip.fps) == 5 - (mode is SAME_STEP)


@pytest.mark.slow
@pytest.mark.parametrize("mode", AutoresetMode)
def test_human_rendering(mode, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pytest.importorskip("cv2")
    pygame = pytest.importorskip("pygame")
    env = vector.HumanRendering(batch("CartPole-v1", mode, render_mode="rgb_array"))
    windows = {pygame.surfarray.array3d(env.window).tobytes() for _ in play(env, 5)}
    env.close()
    assert len(windows) > 1
