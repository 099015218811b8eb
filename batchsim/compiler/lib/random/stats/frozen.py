"""A distribution together with its parameters, such as `scipy.stats.poisson(3)`."""

import functools
from collections.abc import Callable
from typing import Any

from scipy import stats

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import stand_ins
from batchsim.compiler.lib.random.process import GLOBAL_NUMPY
from batchsim.compiler.lib.random.stats import calls
from batchsim.compiler.lib.registry import intrinsic

_CLASSES = type(stats.norm()), type(stats.poisson(1))


@intrinsic()
def _named(name: str) -> Any:
    return getattr(stats, name)


class FrozenDistribution:
    STANDS_FOR = _CLASSES[0].__base__

    def __init__(
        self, name: str, args: tuple[Any, ...], keywords: tuple[Any, ...], generator: Any
    ) -> None:
        self.name, self.args, self.keywords = name, args, keywords
        self.generator = generator  # With None, it draws from `np.random`.

    @property
    def dist(self) -> Any:
        return _named(self.name)

    @property
    def kwds(self) -> dict[str, Any]:
        return dict(self.keywords)

    @property
    def random_state(self) -> Any:
        if self.generator is None:
            raise Unsupported("compiled code cannot read a random_state that has not been set")
        return self.generator

    @random_state.setter
    def random_state(self, seed: Any) -> None:
        self.generator = None if seed is None else calls.generator_for(seed)

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        rng = self.generator if random_state is None else random_state
        return _call(
            self.name, "rvs", self.args, (*self.keywords, ("size", size), ("random_state", rng))
        )


@intrinsic()
def _call(name: str, method: str, args: tuple[Any, ...], keywords: tuple[Any, ...]) -> Any:
    dist = getattr(stats, name)
    return trace().call(getattr(type(dist), method), dist, *args, **dict(keywords))


def _forwarding(method: str) -> Callable[..., Any]:
    return lambda self, *first: _call(self.name, method, (*first, *self.args), self.keywords)


for _method in (*calls.OF_X, *calls.OF_PARAMETERS):
    setattr(FrozenDistribution, _method, _forwarding(_method))


def _freeze(dist: Any, /, *args: Any, **keywords: Any) -> object:
    calls.parsed(dist, args, keywords)
    own = trace().scope.member(dist, "_random_state")
    parts = _name_of(dist), args, tuple(keywords.items()), None if own is GLOBAL_NUMPY else own
    return trace().call(FrozenDistribution, *parts)


def _name_of(dist: Any) -> str:
    if not calls.is_scipys(dist):
        raise Unsupported("compiled code can freeze only the distributions that scipy.stats has")
    return dist.name


def _attributes_of(frozen: Any) -> dict[str, Any]:
    return {
        "name": _name_of(frozen.dist),
        "args": frozen.args,
        "keywords": tuple(frozen.kwds.items()),
        "generator": None if frozen.random_state is GLOBAL_NUMPY else frozen.random_state,
    }


def _remade(attributes: dict[str, Any]) -> Any:
    """Freezing takes a millisecond, to copy the distribution. These share all but its state."""
    model = _model(attributes["name"])
    frozen, dist = object.__new__(type(model)), object.__new__(type(model.dist))
    vars(dist).update(vars(model.dist))
    dist.random_state = attributes["generator"]
    frozen.dist, frozen.args, frozen.kwds = dist, attributes["args"], dict(attributes["keywords"])
    frozen.a, frozen.b = dist._get_support(*dist._parse_args(*frozen.args, **frozen.kwds)[0])
    return frozen


@functools.cache
def _model(name: str) -> Any:
    dist = getattr(stats, name)
    return dist(*[1] * dist.numargs)


for _class in _CLASSES:
    stand_ins.register(_class, FrozenDistribution, _attributes_of, _remade)
for _dist in vars(stats).values():
    if isinstance(_dist, stats.rv_continuous | stats.rv_discrete):
        intrinsic(_dist, folds=False)(functools.partial(_freeze, _dist))
intrinsic(stats.rv_continuous.freeze, folds=False)(_freeze)
