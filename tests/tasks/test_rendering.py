from pathlib import Path

import numpy as np
import pytest
from gymnasium.wrappers import vector
from processes import run_python
from stepping import FLAT, assert_identical, random_actions
from tasks.cells import toy

import batchsim
from batchsim.cli.main import main
from batchsim.support.canvas import BLUE, HEIGHT, ORANGE, PAPER, WIDTH, Canvas


def centre_of(colour, frame):
    """(right, up) from the middle of the frame, in pixels."""
    row, column = np.argwhere((frame == colour).all(2)).mean(0) + 0.5
    return column - WIDTH / 2, HEIGHT / 2 - row


def picture(task, **state):
    env = batchsim.make(task)
    env.reset(seed=0)
    for name, value in state.items():
        env.set_attr(name, value)
    return env.render()[0]


@pytest.mark.parametrize("task", FLAT)
def test_two_lanes_of_many_render_and_nothing_changes(task):
    env = batchsim.make(task, 4096, render_mode="rgb_array")
    env.reset(seed=0)
    for actions in random_actions(env, 8):
        env.step(actions)
    before = env.snapshot()
    frames = list(env.render([0, 7]))
    assert [(frame.dtype, frame.shape) for frame in frames] == [(np.uint8, (HEIGHT, WIDTH, 3))] * 2
    assert not np.array_equal(*frames)
    assert np.array_equal(env.render()[7], frames[1])
    assert_identical(env.snapshot().arrays, before.arrays)


def test_rendering_needs_no_display_and_no_graphics_package():
    script = """
        import sys
        sys.modules.update(dict.fromkeys(["PIL", "matplotlib", "pygame", "cv2"]))
        import batchsim
        env = batchsim.make("CartPole-v1")
        env.reset()
        print(env.render()[0].shape)
    """
    assert run_python(script, DISPLAY=None) == f"({HEIGHT}, {WIDTH}, 3)"


def test_scenes_point_the_way_that_gymnasium_draws_them():
    leaning = picture("CartPole-v1", x=-1.0, theta=0.2)
    assert centre_of(BLUE, leaning)[0] < centre_of(ORANGE, leaning)[0] < 0
    assert centre_of(ORANGE, picture("Pendulum-v1", theta=np.pi / 2)) == pytest.approx(
        (-100, 0), abs=1
    )
    bent = picture("Acrobot-v1", theta1=np.pi / 2, theta2=np.pi / 2)
    assert centre_of(ORANGE, bent) == pytest.approx((58, 29), abs=3)
    low, high = (centre_of(BLUE, picture("MountainCar-v0", position=x)) for x in (-0.5, 0.4))
    assert np.all(np.greater(high, low))


def test_a_trading_scene_shows_no_later_price():
    close = 100 * np.cumprod(1 + np.random.default_rng(0).normal(0, 0.01, (300, 40)), 0)
    frames = []
    for changed_from in (300, 201, 200):
        prices = close * np.where(np.arange(300) >= changed_from, 1.3, 1.0)[:, None]
        env = batchsim.make("Trading-v0", prices=prices, window=(200, 260))
        env.reset()
        frames.append(env.render()[0])
    assert np.array_equal(frames[0], frames[1])
    assert not np.array_equal(frames[0], frames[2])


def test_shapes_cover_their_area():
    canvas = Canvas((0, 0), 10)
    canvas.disc((-5, 2), 20, (0, 0, 0))
    canvas.box((3, -1), (7.05, -4), (0, 0, 0))
    covered = 1 - canvas.pixels[..., 0] / PAPER[0]
    assert covered[:, : WIDTH // 2].sum() == pytest.approx(np.pi * 20**2, rel=0.01)
    assert covered[:, WIDTH // 2 :].sum() == pytest.approx(40.5 * 30, rel=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("far", [1e4, -1e4, 1e308, np.inf, np.nan])
def test_shapes_out_of_sight_are_left_out(far):
    canvas = Canvas((0, 0), 10)
    canvas.line((far, 0), (far, 1), 3, BLUE)
    canvas.box((0, far), (1, far), BLUE)
    canvas.graph([0, 1], [far, far], BLUE)
    assert (canvas.pixels == PAPER).all()


def test_record_video_saves_what_was_rendered(tmp_path):
    moviepy = pytest.importorskip("moviepy")
    inner = batchsim.make("Pendulum-v1", 2, render_mode="rgb_array", max_episode_steps=6)
    env = vector.RecordVideo(
        inner, str(tmp_path / "videos"), episode_trigger=lambda number: number == 0
    )
    env.reset(seed=0)
    first = np.hstack(list(inner.render()))
    for actions in random_actions(inner, 8):
        env.step(actions)
    env.close()
    (path,) = (tmp_path / "videos").iterdir()
    with moviepy.VideoFileClip(path) as clip:
        shown = clip.get_frame(0)
    if shown.shape != first.shape:  # The wrapper chose to put one lane below the other.
        shown = np.hstack(np.split(shown, 2))
    assert np.abs(shown - first.astype(int)).mean() < 3


@pytest.fixture
def gif(tmp_path, monkeypatch):
    """Runs `batchsim render`, and opens what it saved."""
    images = pytest.importorskip("PIL.Image")
    monkeypatch.chdir(tmp_path)

    def run(*words):
        assert main(["render", *words, "--out", "out.gif"]) == 0
        with images.open("out.gif") as image:
            frames = []
            for index in range(image.n_frames):
                image.seek(index)
                frames.append(np.asarray(image.convert("RGB"), int))
        return frames

    return run


def test_the_command_shows_a_saved_policy_playing(gif):
    policy = batchsim.train_ppo("CartPole-v1", total_steps=2048, frame_stack=2).policy
    policy.save("policy.npz")
    frames = gif("policy.npz", "--seed", "3", "--option", "max_episode_steps=9")

    env = batchsim.make("CartPole-v1", frame_stack=2, max_episode_steps=9)
    env.reset(seed=3)
    while not env.ended[0]:
        env.step(policy(env.observations))
    assert np.abs(frames[-1] - env.render()[0]).max() < 40
    assert np.abs(frames[0] - env.render()[0]).max() > 100


def test_the_command_shows_random_actions_in_several_lanes(gif, capsys):
    frames = gif("Pendulum-v1", "--lanes", "3", "--steps", "5")
    assert [frame.shape for frame in frames] == [(2 * HEIGHT, 2 * WIDTH, 3)] * 6
    assert "5 steps of Pendulum-v1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["Cartpole-v1"], "Did you mean 'CartPole-v1'"),
        (["missing.npz"], "missing.npz"),
        (["CartPole-v1", "--lanes", "65"], "at most 64"),
        (["CartPole-v1", "--steps", "0"], "at least 1"),
        (["CartPole-v1", "--out", "video.mp4"], "must end in .gif"),
        (["CartPole-v1", "--out", "nowhere/a.gif"], str(Path("nowhere/a.gif"))),
    ],
)
@pytest.mark.usefixtures("gif")
def test_the_command_refuses_bad_input_and_writes_nothing(words, message, capsys, tmp_path):
    assert main(["render", *words]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_task_without_a_scene_says_so():
    env = batchsim.make(toy(), compiled=False)
    env.reset()
    with pytest.raises(TypeError, match="has no function render"):
        env.render()
