"""Libraries' objects as the state of a Gymnasium env, which lasts from step to step."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import batchsim


class Base(gymnasium.Env):
    observation_space, action_space = Box(-np.inf, np.inf, (3,), float), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.start()
        return np.zeros(3), {}

    def step(self, action):
        seen = np.array(self.advance(int(action)), float)
        self.t += 1
        return seen, 0.0, self.t == 4, False, {}


def assert_equals_python(kind):
    ours = batchsim.make(kind, 3, autoreset_mode="same_step")
    theirs = gymnasium.vector.SyncVectorEnv([kind] * 3, autoreset_mode="SameStep")
    assert ours.compiled
    ours.reset(seed=5), theirs.reset(seed=5)
    for actions in np.random.default_rng(0).integers(0, 3, (14, 3)):
        np.testing.assert_allclose(ours.step(actions)[0], theirs.step(actions)[0], 1e-6)
    return ours, theirs


def test_a_window_of_a_frame_and_a_row():
    pd = pytest.importorskip("pandas")

    class Market(Base):
        def __init__(self):
            days = pd.date_range("2024-02-20", periods=400)
            self.df = pd.DataFrame({"day": days, "text": days.astype(str), "close": range(400)})

        def start(self):
            first = self.np_random.integers(0, 390)
            self.episode = self.df.iloc[first : first + 6].reset_index(drop=True)
            self.row = self.episode.iloc[0]

        def advance(self, action):
            before, self.row = self.row, self.episode.iloc[self.t + action]
            return self.row["close"] - before.close, self.row.day.day, int(self.row.text[-2:])

    ours, theirs = assert_equals_python(Market)
    assert ours.get_attr("episode")[1].equals(theirs.get_attr("episode")[1])
    assert ours.get_attr("row")[2].equals(theirs.get_attr("row")[2])


def test_grids_of_characters_and_of_objects():
    class Crop:
        def __init__(self):
            self.age = 0

    class Farm(Base):
        def __init__(self):
            self.plan = np.array([list(row) for row in ("#..", ".#.", "...")])
            self.marks = np.full(3, "none")

        def start(self):
            self.ground, self.crops = self.plan.copy(), np.empty((2, 3), dtype=object)

        def advance(self, action):
            self.ground[self.np_random.integers(3), action] = "~"
            self.marks[action] = ("wet", "dry")[self.t % 2]
            if self.crops[1, action] is None:
                self.crops[1, action] = Crop()
            self.crops[1, action].age += 1
            copy.deepcopy(self.crops)[1, action].age += 10
            counts = np.sum(self.ground == "."), np.sum(self.marks == "wet")
            return *counts, self.crops[1, action].age

    ours, theirs = assert_equals_python(Farm)
    np.testing.assert_array_equal(ours.get_attr("ground")[1], theirs.get_attr("ground")[1])


def test_pygames_shapes():
    pygame = pytest.importorskip("pygame")

    class Ball(Base):
        def __init__(self):
            self.box, self.wall = pygame.Rect(0, 0, 4, 4), pygame.Rect(6, 0, 9, 9)

        def start(self):
            self.speed = pygame.Vector2(self.np_random.uniform(1, 3), 0)

        def advance(self, action):
            self.speed.rotate_ip(30 * action)
            self.box.move_ip(self.speed)
            return *self.box.center, self.box.colliderect(self.wall)

    ours, theirs = assert_equals_python(Ball)
    assert ours.get_attr("box")[0] == theirs.get_attr("box")[0]


@pytest.mark.slow
def test_a_solution_that_is_kept():
    integrate = pytest.importorskip("scipy.integrate")

    class Tank(Base):
        def start(self):
            self.sol = None

        def advance(self, action):
            y = [1.0] if self.sol is None else self.sol.y[:, -1]
            self.sol = integrate.solve_ivp(lambda t, y: action - y * y, (0, 1), y)
            return self.sol.y[0, -1], self.sol.nfev, len(self.sol.t)

    ours, theirs = assert_equals_python(Tank)
    np.testing.assert_allclose(ours.get_attr("sol")[0].y, theirs.get_attr("sol")[0].y)


def test_a_descriptor_that_only_sets():
    """NetworkX's graphs have these. Reading gives the object's own attribute."""

    class Doubling:
        def __set__(self, owner, value):
            vars(owner)["level"] = 2 * value

    class Tank(Base):
        level = Doubling()

        def __init__(self):
            self.level = 3

        def start(self):
            pass

        def advance(self, action):
            return self.level, action, self.t

    assert_equals_python(Tank)


def test_an_attribute_that_is_a_tuple_or_an_array():
    class Walker(Base):
        def start(self):
            self.place = (0, 0)

        def advance(self, action):
            before = self.place
            if action == 1:
                self.place = (self.t, 1)
            if action == 2:
                self.place = np.array([before[1] + action, self.t])
            return *before, self.place[0]

    assert_equals_python(Walker)


def test_complex_numbers_and_arrays(tmp_path):
    class Qubit(Base):
        def __init__(self):
            self.gate, self.ground = np.array([[0.6, 0.8j], [0.8j, 0.6]]), np.array([1, 0j])

        def start(self):
            self.psi, self.place, self.heading = self.ground.copy(), 0, 1j
            self.same, self.gain = self.psi, np.complex64(1)

        def advance(self, action):
            self.psi *= np.exp(1j * action)
            if action == 1:
                self.psi = self.gate @ self.psi
            self.heading *= 1j if action else 1
            self.place += self.heading
            self.gain = self.gain * 0.5j + 1
            return self.psi[1].imag + self.same[0].real, self.place.real, abs(self.gain)

    ours, theirs = assert_equals_python(Qubit)
    ours.snapshot().save(tmp_path / "lanes")
    ours.restore(batchsim.load_snapshot(tmp_path / "lanes"))
    for name in ("psi", "place", "gain"):
        got, wanted = ours.get_attr(name)[1], theirs.get_attr(name)[1]
        np.testing.assert_allclose(got, wanted, strict=True)


def test_an_observation_that_may_be_none():
    class Chain(gymnasium.Env):
        observation_space, action_space = Discrete(3), Discrete(3)

        def reset(self, *, seed=None, options=None):
            self.place = 0
            return 0, {}

        def step(self, action):
            self.place += action
            return (self.place % 3 if self.place < 99 else None), 0.0, False, False, {}

    assert_equals_python(Chain)


def test_a_polynomial_that_is_kept():
    class Hill(Base):
        def start(self):
            self.curve = np.polynomial.Polynomial(self.np_random.normal(size=3), (0, 3))

        def advance(self, action):
            self.curve.coef[0] += action
            root = self.curve.roots()[0] if action else self.curve.deriv().roots()[0]
            return self.curve(action), root.real, root.imag + np.isrealobj(root)

    assert_equals_python(Hill)
