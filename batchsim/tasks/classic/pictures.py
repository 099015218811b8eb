"""The scenes of the classic control tasks. Each is its task's method `render`."""

from typing import Any

import numpy as np

from batchsim.support.canvas import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PAPER,
    RED,
    WIDTH,
    Canvas,
    Point,
)


def _reached(start: Point, angle: float, length: float) -> Point:
    """The point at `length` from `start`, in the direction `angle` anticlockwise from upright."""
    with np.errstate(invalid="ignore"):
        return start[0] - length * np.sin(angle), start[1] + length * np.cos(angle)


def cartpole(self: Any, state: Any, params: Any) -> np.ndarray:
    track = float(self.observation_space.high[0]) / 2
    canvas = Canvas((0.0, 0.9), WIDTH / (2.3 * track))
    canvas.box((-2 * track, -0.24), (2 * track, -2 * track), FAINT)
    for edge in (-track, track):
        canvas.line((edge, -0.24), (edge, 0.0), 3, RED)
    canvas.box((state.x - 0.36, -0.14), (state.x + 0.36, 0.18), BLUE)
    for wheel in (-0.22, 0.22):
        canvas.disc((state.x + wheel, -0.14), 7, INK)
    hinge = (state.x, 0.14)
    canvas.line(hinge, _reached(hinge, -state.theta, 2 * params.length), 7, ORANGE)
    canvas.disc(hinge, 3, INK)
    return canvas.pixels


def pendulum(self: Any, state: Any, params: Any) -> np.ndarray:
    canvas, pivot = Canvas((0.0, 0.0), 100 / max(params.l, 1.0)), (0.0, 0.0)
    canvas.disc((0.0, params.l), 16, FAINT)
    tip = _reached(pivot, state.theta, params.l)
    canvas.line(pivot, tip, 9, BLUE)
    canvas.disc(tip, 13, ORANGE)
    canvas.disc(pivot, 6, INK)
    return canvas.pixels


def acrobot(self: Any, state: Any, params: Any) -> np.ndarray:
    """The goal is a matter of the angles alone, so both links are drawn one unit long."""
    canvas, pivot = Canvas((0.0, 0.0), 58), (0.0, 0.0)
    canvas.line((-4.0, 1.0), (4.0, 1.0), 2, GREEN)
    joint = _reached(pivot, np.pi + state.theta1, 1.0)
    canvas.line(pivot, joint, 11, BLUE)
    canvas.line(joint, _reached(joint, np.pi + state.theta1 + state.theta2, 1.0), 11, ORANGE)
    for point in (pivot, joint):
        canvas.disc(point, 4, INK)
    return canvas.pixels


def _road(position: Any) -> Any:
    with np.errstate(invalid="ignore"):
        return 0.45 * np.sin(3 * position)


def mountain_car(self: Any, state: Any, params: Any) -> np.ndarray:
    left, right = self.observation_space.low[0] - 0.08, self.observation_space.high[0] + 0.08
    canvas = Canvas(((left + right) / 2, 0.1), WIDTH / (right - left))
    xs = np.linspace(left, right, 100)
    canvas.graph(xs, _road(xs), FAINT, filled=True)
    canvas.graph(xs, _road(xs), GREY)
    goal, foot = params.goal_position, _road(params.goal_position)
    canvas.box((goal, foot + 0.13), (goal + 0.1, foot + 0.2), GREEN)
    canvas.line((goal, foot), (goal, foot + 0.2), 2, INK)

    x = state.position
    tilt = np.arctan((_road(x + 0.01) - _road(x - 0.01)) / 0.02)

    def on_car(along: float, above: float) -> Point:
        return _reached(_reached((x, _road(x)), tilt - np.pi / 2, along), tilt, above)

    canvas.line(on_car(-0.03, 0.09), on_car(0.01, 0.09), 12, BLUE)
    canvas.line(on_car(-0.06, 0.055), on_car(0.06, 0.055), 12, BLUE)
    for wheel in (-0.045, 0.045):
        canvas.disc(on_car(wheel, 0.025), 5, INK)
        canvas.disc(on_car(wheel, 0.025), 1.5, PAPER)
    return canvas.pixels
