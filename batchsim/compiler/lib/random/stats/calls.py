"""The methods of a distribution such as `scipy.stats.norm`, and how they take their arguments."""

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import stats

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import freezing
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.random.parameters import real, require
from batchsim.compiler.lib.random.process import GLOBAL_NUMPY
from batchsim.compiler.lib.random.shapes import draws, shape_of
from batchsim.compiler.lib.random.stats.families import FAMILIES, Family
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values.base import Varies

OF_X = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf")
OF_PARAMETERS = ("mean", "var", "std", "median", "entropy", "support", "interval", "moment")
_KINDS = (stats.rv_continuous, stats.rv_discrete)
_TABULATED = type(stats.rv_discrete(values=([0], [1.0])))


def is_scipys(dist: Any) -> bool:
    """Whether it is the same as the one that `scipy.stats` has under its name."""
    own = getattr(stats, dist.name, None)
    return type(own) is type(dist) and (own.a, own.b) == (dist.a, dist.b)  # type: ignore[union-attr]


@freezing.freezes(stats.rv_continuous)
@freezing.freezes(stats.rv_discrete)
def _freeze(dist: Any, freezer: freezing.Freezer) -> object:
    freezer.feed(dist.name, dist.a, dist.b, dist.random_state is GLOBAL_NUMPY)
    for name in ("xk", "qvals", "_random_state") if type(dist) is _TABULATED else ():
        freezer.entries.append((dist, name, freezer.freeze(getattr(dist, name))))
    return dist


def parsed(dist: Any, args: tuple[Any, ...], keywords: dict[str, Any], *more: str) -> list[Any]:
    """The shapes, `loc` and `scale`, and then those of `more`, which are None by default."""
    shapes = (dist.shapes or "").replace(",", " ").split()
    is_discrete = isinstance(dist, stats.rv_discrete)
    names = [*shapes, "loc", *["scale"] * (not is_discrete), *more]
    given = dict(zip(names, args, strict=False))
    if len(args) > len(names) or given.keys() & keywords or keywords.keys() - {*names}:
        raise TypeError(f"{dist.name} takes the arguments {', '.join(names)}")
    given = {"loc": 0, "scale": 1, **dict.fromkeys(more), **given, **keywords}
    if missing := [name for name in shapes if name not in given]:
        raise TypeError(f"{dist.name} is missing the argument {missing[0]!r}")
    return [given[name] for name in (*shapes, "loc", "scale", *more)]


def _family(dist: Any, method: str) -> Family:
    if not is_scipys(dist) or dist.name not in FAMILIES:
        raise Unsupported(f"compiled code cannot use {dist.name}.{method} with a lane's values")
    return FAMILIES[dist.name]


@intrinsic(*(kind.rvs for kind in _KINDS), folds=False)
def _call_rvs(dist: Any, /, *args: Any, random_state: Any = None, **keywords: Any) -> object:
    now = trace()
    if random_state is None:
        random_state = now.scope.member(dist, "_random_state")
    if random_state is np.random:
        random_state = GLOBAL_NUMPY
    *shapes, loc, scale, size = parsed(dist, args, keywords, "size")
    if type(dist) is _TABULATED:
        tables = (now.scope.member(dist, name) for name in ("xk", "qvals"))
        return now.call(_tabulated_rvs, *tables, random_state, size, loc)
    family, is_discrete = _family(dist, "rvs"), isinstance(dist, stats.rv_discrete)
    return now.call(_rvs, family, is_discrete, random_state, size, loc, scale, *shapes)


def generator_for(random_state: Any) -> Any:
    if isinstance(random_state, int | np.integer):
        return np.random.RandomState(random_state)
    require(hasattr(random_state, "standard_normal"), "this cannot be used to seed a RandomState")
    return random_state


def _rvs(
    family: Family,
    is_discrete: bool,
    random_state: Any,
    size: Any,
    loc: Any,
    scale: Any,
    *given: Any,
) -> Any:
    shapes = [x if isinstance(x, int | float) else np.asarray(x)[()] for x in given]
    loc, scale = np.asarray(loc)[()], real(scale)
    common = np.broadcast_shapes(*[np.shape(x) for x in (loc, scale, *shapes)])
    shape = common if size is None else shape_of(size)
    if size is not None and common:
        require(np.broadcast_shapes(common, shape) == shape, "size does not match the parameters")
    require(family.is_valid(*shapes) & (scale >= 0), "Domain error in arguments.")
    if np.all(scale == 0):  # Nothing is drawn.
        return (loc * np.ones(shape))[()]
    rng = generator_for(random_state)
    if family.draw is None:
        drawn = _each(family.ppf, rng.random(shape or None), *shapes)
    else:
        drawn = family.draw(rng, shape or None, *shapes)
    if not is_discrete:
        return np.float64(drawn) * scale + loc
    return (drawn + loc).astype(np.int64) if shape else int(drawn + loc)


def _tabulated_rvs(values: Any, sums: Any, random_state: Any, size: Any, loc: Any) -> Any:
    """Of `rv_discrete(values=...)`."""
    places = np.searchsorted(sums, generator_for(random_state).random(size))
    return values[np.where(places < len(sums), places, 0)[()]] + np.asarray(loc)[()]


def _each(formula: Any, *arguments: Any) -> Any:
    def one(*numbers: float) -> np.float64:
        return np.float64(formula(*[np.float64(number) for number in numbers]))

    return draws(one, None, np.float64, *arguments)


def _call_method(name: str, dist: Any, /, *args: Any, **keywords: Any) -> object:
    """Where nothing depends on the lane, SciPy works it out, for any of its distributions."""
    if is_scipys(dist) or type(dist) is _TABULATED:
        with suppress(Varies):
            return folding.fold_on_copies(getattr(dist, name), args, keywords)
    family, is_discrete = _family(dist, name), isinstance(dist, stats.rv_discrete)
    formula, needs = _FORMULAS.get(name, (None, ""))
    is_summed = is_discrete and needs == "cdf" and family.log_density
    if formula is None or not (getattr(family, needs) or is_summed):
        raise Unsupported(f"compiled code cannot use {dist.name}.{name} with a lane's values")
    if name not in OF_X:
        args = 0.0, *args
    elif not args:
        args = (keywords.pop("q" if needs == "ppf" else "k" if is_discrete else "x"),)
    *shapes, loc, scale = parsed(dist, args[1:], keywords)
    return trace().call(_evaluate, formula, family, is_discrete, args[0], loc, scale, *shapes)


def _evaluate(formula: Callable[..., float], family: Family, is_discrete: bool, *given: Any) -> Any:
    def one(x: float, loc: float, scale: float, *shapes: float) -> float:
        if not (family.is_valid(*shapes) and scale > 0) or np.isnan(x - loc):
            return math.nan
        return np.float64(formula(family, is_discrete, x, loc, scale, shapes))

    return _each(one, *[real(value) for value in given])


def _log_density(
    family: Any, is_discrete: bool, x: float, loc: float, scale: float, shapes: Any
) -> float:
    z, (low, high) = (x - loc) / scale, family.support(*shapes)
    if not low <= z <= high or np.isinf(z) or (is_discrete and z != np.floor(z)):
        return -math.inf
    return family.log_density(z, *shapes) - np.log(scale)


def _cdf(family: Any, is_discrete: bool, x: float, loc: float, scale: float, shapes: Any) -> float:
    z, (low, high) = (x - loc) / scale, family.support(*shapes)
    if z >= high or z < low or (z == low and not is_discrete):
        return float(z >= high)
    if family.cdf is not None:
        return family.cdf(np.floor(z) if is_discrete else z, *shapes)
    mean, variance = family.moments(*shapes)
    k, total = max(low, np.floor(mean - 40 * np.sqrt(variance))), 0.0
    while k <= z:
        chance = np.exp(family.log_density(k, *shapes))
        total, k = total + chance, k + 1
        if k > mean and chance < 1e-20:
            break
    return min(total, 1.0)


def _sf(family: Any, is_discrete: bool, x: float, loc: float, scale: float, shapes: Any) -> float:
    z, (low, high) = (x - loc) / scale, family.support(*shapes)
    if family.sf is not None and low < z < high:
        return family.sf(z, *shapes)
    return 1 - _cdf(family, is_discrete, x, loc, scale, shapes)


def _ppf(family: Any, is_discrete: bool, q: float, loc: float, scale: float, shapes: Any) -> float:
    if 0 < q < 1:
        return family.ppf(q, *shapes) * scale + loc
    low, high = family.support(*shapes)
    return (low - is_discrete if q == 0 else high if q == 1 else math.nan) * scale + loc


def _mean(family: Any, _: bool, x: float, loc: float, scale: float, shapes: Any) -> float:
    return family.moments(*shapes)[0] * scale + loc


def _variance(family: Any, _: bool, x: float, loc: float, scale: float, shapes: Any) -> float:
    return family.moments(*shapes)[1] * scale * scale


# For each method: its formula, and the field of a Family that this needs.
_FORMULAS: dict[str, tuple[Callable[..., float], str]] = {
    **dict.fromkeys(["logpdf", "logpmf"], (_log_density, "log_density")),
    **dict.fromkeys(["pdf", "pmf"], (lambda *args: np.exp(_log_density(*args)), "log_density")),
    "cdf": (_cdf, "cdf"),
    "sf": (_sf, "cdf"),
    "ppf": (_ppf, "ppf"),
    "mean": (_mean, "moments"),
    "var": (_variance, "moments"),
    "std": (lambda *args: np.sqrt(_variance(*args)), "moments"),
}
for _name in (*OF_X, *OF_PARAMETERS):
    _methods = [getattr(kind, _name) for kind in _KINDS if hasattr(kind, _name)]
    intrinsic(*_methods, folds=False)(functools.partial(_call_method, _name))
