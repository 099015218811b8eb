"""`solve_ivp`, for the explicit Runge-Kutta methods. It takes the steps that SciPy takes."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.registry import converts, intrinsic, overload
from batchsim.compiler.values import control
from batchsim.compiler.values.arrays import Array

_SAFETY, _LEAST_GROWTH, _MOST_GROWTH = 0.9, 0.2, 10.0  # Of one step's length over the last's.
_LEAST_RTOL = 100 * sys.float_info.epsilon
# The two evaluations before the first step. Those within a step count from 1.
_START, _PROBE = -1, 0
_HOME = sys.modules[integrate.solve_ivp.__module__]
_FINISHED = _HOME.MESSAGES[0]
_TOO_SMALL = integrate.OdeSolver.TOO_SMALL_STEP
# Older versions of SciPy choose the first step without regard to the interval.
_choose_first_step = sys.modules[integrate.RK45.__module__].select_initial_step
_FITS_FIRST_STEP = "t_bound" in inspect.signature(_choose_first_step).parameters


class _Tableau(NamedTuple):
    """A method's coefficients. The last stage is at the step's result, and begins the next step."""

    weights: np.ndarray
    times: np.ndarray
    errors: np.ndarray
    polynomials: np.ndarray
    error_order: int


def _tableau(method: Any) -> _Tableau:
    weights = np.zeros((method.n_stages + 1,) * 2)
    weights[:-1, : method.A.shape[1]], weights[-1, :-1] = method.A, method.B
    parts = weights, np.append(method.C, 1.0), method.E.copy(), method.P.copy()
    for part in parts:
        part.flags.writeable = False
    return _Tableau(*parts, method.error_estimator_order + 1)


_TABLEAUS: dict[object, _Tableau] = {}
for _method in (integrate.RK45, integrate.RK23):
    _TABLEAUS[_method] = _TABLEAUS[_method.__name__] = _tableau(_method)


@intrinsic()
def _tableau_of(method: object) -> Any:
    if method not in _TABLEAUS:
        raise Unsupported(f"solve_ivp compiles only with the methods RK45 and RK23, not {method}")
    return _TABLEAUS[method]


@intrinsic(integrate.odeint, resolves=False)
def _odeint(*args: object, **keywords: object) -> None:
    raise Unsupported("odeint cannot be compiled: use solve_ivp, with its default method")


@intrinsic(resolves=False)
def _evaluated(function: object, time: object, point: Any, args: tuple[object, ...]) -> Any:
    """(the slope, whether the function wrote to `point`, whether it reuses one array for slopes)

    SciPy copies neither array, so both show in its results.
    """
    now = trace()
    before = now.tick()
    slope = now.call(function, time, point, *args)

    def is_reused(slope: object) -> bool:
        if not isinstance(slope, Array) or slope.dtype != float or slope.memory is point.memory:
            return False
        return slope.memory.born < before < slope.memory.written

    return slope, point.memory.written > before, control.resolved(is_reused, slope)


def _size(x: np.ndarray) -> Any:
    """The root of the mean square."""
    return np.sqrt(np.sum(x * x)) / np.sqrt(x.size)


def _shortest_step(t: Any, direction: Any) -> Any:
    return 10 * abs(np.nextafter(t, direction * np.inf) - t)


@overload(integrate.solve_ivp)
def _solve_ivp(
    fun: Callable[..., ArrayLike],
    t_span: Any,
    y0: Any,
    method: object = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: object = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    max_step: float = np.inf,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    first_step: float | None = None,
) -> "_OdeResult":
    """One loop makes every call of `fun`, so that its code is there only once."""
    tableau = _tableau_of(method)
    if events is not None or vectorized:
        raise Unsupported("solve_ivp cannot be compiled with events, or vectorized")
    start, end = t_span
    t, end, args = np.float64(start), np.float64(end), () if args is None else tuple(args)
    y, span = np.array(y0, float), abs(end - t)
    rtol, atol = np.maximum(rtol, _LEAST_RTOL), np.asarray(atol)
    _check_options(y, span, max_step, atol, first_step)
    direction, last = np.float64(-1 if end < t else 1), len(tableau.times) - 1
    record = _Trajectory(t, end, y, t_eval, dense_output)

    slopes, slope_at_y, point = np.zeros((last + 1, len(y))), np.zeros(len(y)), y.copy()
    time = reached = t
    step = length = shortest = np.float64(0)  # `length` is that of the step to try next.
    stage, calls, status, was_rejected = _START, 0, 0, False
    while True:
        found, has_changed_point, is_reused = _evaluated(fun, time, point, args)
        slope, calls = np.asarray(found, float), calls + 1
        if is_reused or stage == _START:
            slope_at_y[:] = slope
        if stage == _START:
            if has_changed_point:
                y[:] = point
                record.restart(y)
                if isinstance(y0, np.ndarray) and y0.dtype == float:
                    y0[:] = point
            if span == 0 or len(y) == 0:
                record.stay(end, y)
                break
            if first_step is None:
                length = _probe_length(y, slope_at_y, atol + abs(y) * rtol, span)
                stage, time, slopes[0] = _PROBE, t + length * direction, slope_at_y
                point[:] = y + length * direction * slope_at_y
                continue
            length = np.float64(first_step)
        elif stage == _PROBE:
            scale = atol + abs(y) * rtol
            speed, bend = _size(slopes[0] / scale), _size((slope - slope_at_y) / scale) / length
            length = _first_length(length, speed, bend, span, tableau.error_order)
        else:
            slopes[stage] = slope

        if stage == last:
            scale = atol + np.maximum(abs(y), abs(point)) * rtol
            error = _size(tableau.errors @ slopes * step / scale)
            growth = _SAFETY * error ** (-1 / tableau.error_order)
            if error < 1:
                length = abs(step) * min(1.0 if was_rejected else _MOST_GROWTH, growth)
                record.add(t, reached, y, point, slopes, tableau.polynomials)
                t, was_rejected = reached, False
                y[:], slope_at_y[:] = point, slope
                if direction * (t - end) >= 0:
                    break
            else:
                length, was_rejected = abs(step) * max(_LEAST_GROWTH, growth), True
        if stage == last or stage <= _PROBE:
            if not was_rejected:
                shortest = _shortest_step(t, direction)
                length = np.float64(max_step if length > max_step else max(length, shortest))
            if length < shortest:
                status = -1
                break
            reached = t + length * direction
            reached = end if direction * (reached - end) > 0 else reached
            stage, step, slopes[0] = 0, reached - t, slope_at_y
        stage += 1
        time = t + tableau.times[stage] * step
        point[:] = y + tableau.weights[stage, :stage] @ slopes[:stage] * step
    return _OdeResult(*record.results(), calls, status)


def _check_options(
    y: np.ndarray, span: Any, max_step: float, atol: np.ndarray, first_step: float | None
) -> None:
    if y.ndim != 1 or not np.isfinite(y).all():
        raise ValueError("y0 must have one axis, and finite items")
    if max_step <= 0 or (first_step is not None and not 0 < first_step <= span):
        raise ValueError("max_step and first_step must be positive, and the latter within t_span")
    if (atol.ndim and atol.shape != y.shape) or (atol < 0).any():
        raise ValueError("atol must be one number or one for each item of y0, and not negative")


def _probe_length(y: np.ndarray, slope: np.ndarray, scale: np.ndarray, span: Any) -> Any:
    """That of a step of Euler's method which changes y by about a hundredth."""
    height, speed = _size(y / scale), _size(slope / scale)
    length = np.float64(1e-6) if height < 1e-5 or speed < 1e-5 else 0.01 * height / speed
    return min(length, span) if _FITS_FIRST_STEP else length


def _first_length(probe: Any, speed: Any, bend: Any, span: Any, order: int) -> Any:
    """From the first and second derivatives, as in Hairer, Nørsett and Wanner, section II.4."""
    if speed <= 1e-15 and bend <= 1e-15:
        length = max(np.float64(1e-6), probe * 1e-3)
    else:
        length = (0.01 / max(speed, bend)) ** (1 / order)
    return min(100 * probe, length, span) if _FITS_FIRST_STEP else min(100 * probe, length)


def _within_step(t: Any, start: Any, end: Any, y: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The solution at `t`, by a step's polynomial, which has a row of `terms` for each power."""
    part = (t - start) / (end - start) if end != start else np.float64(0)
    return y + (end - start) * (np.cumprod(np.full(len(terms), part)) @ terms)


class _Trajectory:
    """What the result is to have: the solution at each step's end, or at the `wanted` times."""

    def __init__(self, t: Any, end: Any, y: np.ndarray, wanted: Any, is_dense: bool) -> None:
        self.direction, self.is_dense = 1.0 if end > t else -1.0, is_dense
        self.times, self.points = [t], [y.copy()]
        self.terms: list[np.ndarray] = []
        self.keeps_steps = is_dense or wanted is None
        self.wanted = None if wanted is None else np.array(wanted)
        if self.wanted is not None:
            if self.wanted.ndim != 1:
                raise ValueError("t_eval must have one axis")
            is_outside = ((self.wanted < min(t, end)) | (self.wanted > max(t, end))).any()
            if is_outside or (end != t and (self.direction * np.diff(self.wanted) <= 0).any()):
                raise ValueError("t_eval must be in order, and within t_span")
            self.found, self.count = np.zeros((len(y), len(self.wanted))), 0

    def restart(self, y: np.ndarray) -> None:
        if self.keeps_steps:
            self.points[0] = y.copy()

    def add(
        self,
        t: Any,
        reached: Any,
        y: np.ndarray,
        point: np.ndarray,
        slopes: np.ndarray,
        polynomials: np.ndarray,
    ) -> None:
        """A step from `y` to `point`."""
        if self.keeps_steps:
            self.times.append(reached)
            self.points.append(point.copy())
        if self.is_dense:
            self.terms.append(polynomials.T @ slopes)
        while self.wanted is not None and self.count < len(self.wanted):
            if self.direction * ((at := self.wanted[self.count]) - reached) > 0:
                break
            self.found[:, self.count] = _within_step(at, t, reached, y, polynomials.T @ slopes)
            self.count += 1

    def stay(self, end: Any, y: np.ndarray) -> None:
        """Where there is nothing to integrate, SciPy takes one step that changes nothing."""
        if self.keeps_steps:
            self.times.append(end)
            self.points.append(y.copy())
        if self.is_dense:
            self.terms.append(np.zeros((1, len(y))))

    def results(self) -> tuple[np.ndarray, np.ndarray, "_OdeSolution | None"]:
        times, points = np.array(self.times), np.array(self.points)
        dense = _OdeSolution(times, points, self.terms) if self.is_dense else None
        if self.wanted is None:
            return times, points.T, dense
        return self.wanted[: self.count], self.found[:, : self.count], dense


class _OdeSolution:
    STANDS_FOR = integrate.OdeSolution

    def __init__(self, times: np.ndarray, points: np.ndarray, terms: list[np.ndarray]) -> None:
        self._times, self._points, self._terms = times, points, terms

    def __call__(self, t: Any) -> np.ndarray:
        if np.ndim(t):
            return np.array([self._at(each) for each in t]).T
        return self._at(t)

    def _at(self, t: Any) -> np.ndarray:
        times, n = self._times, 0
        direction = 1.0 if times[-1] >= times[0] else -1.0
        while n < len(self._terms) - 1 and direction * (t - times[n + 1]) > 0:
            n += 1
        return _within_step(t, times[n], times[n + 1], self._points[n], self._terms[n])


class _OdeResult:
    STANDS_FOR = _HOME.OdeResult
    t_events = y_events = None
    njev = nlu = 0

    def __init__(self, t: np.ndarray, y: np.ndarray, sol: object, nfev: int, status: int) -> None:
        self._t, self._y, self._sol, self._nfev, self._status = t, y, sol, nfev, status

    t = property(lambda self: self._t)
    y = property(lambda self: self._y)
    sol = property(lambda self: self._sol)
    nfev = property(lambda self: self._nfev)
    status = property(lambda self: self._status)
    success = property(lambda self: self._status >= 0)
    message = property(lambda self: _message(self._status))

    def __getitem__(self, name: str) -> object:
        return getattr(self, name)


def _message(status: int) -> str:
    return _FINISHED if status >= 0 else _TOO_SMALL


def _remade(attributes: dict[str, Any]) -> Any:
    fields = {name[1:]: value for name, value in attributes.items()}
    fields |= {"success": fields["status"] >= 0, "message": _message(fields["status"])}
    return _HOME.OdeResult(fields, t_events=None, y_events=None, njev=0, nlu=0)


def _attributes_of(result: Any) -> dict[str, Any]:
    return {f"_{name}": result[name] for name in ("t", "y", "sol", "nfev", "status")}


converts(_HOME.OdeResult, _OdeResult, _attributes_of, _remade)
