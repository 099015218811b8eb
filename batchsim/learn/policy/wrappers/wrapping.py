"""The wrappers that a policy was trained through, and whether an env has the same."""

import secrets
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from batchsim.learn.policy.wrappers.describing import Layer, describe, mark, set_statistics
from batchsim.learn.policy.wrappers.imported import fixed_names, visit

_TOLERANCE = 0.01  # Standard deviations by which equal statistics may differ.
_ANYWAY = 'policy.ignoring("wrappers"), or --ignore wrappers, runs it anyway'


@dataclass(frozen=True, eq=False)
class Wrapping:
    """For each wrapper that changed observations or actions, the outermost first."""

    names: tuple[str, ...] = ()
    arguments: tuple[dict[str, Any], ...] = ()
    statistics: tuple[dict[str, np.ndarray], ...] = ()
    lanes: int = 0
    run: str = ""
    """Statistics change as an env is used. Those that carry this mark count as the same."""
    fixed: tuple[str, ...] = ()
    """The names of the wrappers that were part of a compiled env. Its Python original has them."""

    def check(self, env: Any) -> None:
        """Refuse an env with other wrappers, or with other arguments or statistics in them."""
        for place, layer in enumerate(self._matched(env)):
            for path, before in self.arguments[place].items():
                now = layer.arguments.get(path, before)
                if now != before and not self._follows_lanes(before, now, env.num_envs):
                    shown = [e[1] if isinstance(e, list) else repr(e) for e in (before, now)]
                    raise ValueError(
                        f"this policy was trained through {layer.name} with {path}={shown[0]:.80}, "
                        f"and the env's has {shown[1]:.80}. Wrap the env as in training; {_ANYWAY}"
                    )
            if not self._has_statistics(place, layer):
                raise ValueError(
                    f"this policy was trained through {layer.name} with other statistics than the "
                    f"env's has. policy.restore_statistics(env) gives it those; {_ANYWAY}"
                )
        if self.run:
            visit(env, mark, self.run)

    def lacks_statistics(self, env: Any) -> bool:
        """Whether those of `env` are other ones, and from fewer observations."""
        return any(
            not self._has_statistics(place, layer)
            and all(each.moments[0] < own[path][0] for path, each in layer.statistics.items())
            for place, layer in enumerate(self._matched(env))
            if (own := self.statistics[place]).keys() >= layer.statistics.keys()
        )

    def restore_statistics(self, env: Any) -> None:
        wanted: dict[str, dict[str, np.ndarray]] = {}
        for own, layer in zip(self.statistics, self._matched(env), strict=True):
            if own and layer.name in wanted:
                raise ValueError(f"the statistics of two {layer.name}s cannot be told apart")
            sizes = {path: each.moments.shape for path, each in layer.statistics.items()}
            if any(sizes.get(path) != moments.shape for path, moments in own.items()):
                raise ValueError(f"the env's {layer.name} keeps statistics of another shape")
            wanted |= {layer.name: own} if own else {}
        visit(env, _set_by_name, wanted, every_lane=True)
        if self.run:
            visit(env, mark, self.run)

    def _matched(self, env: Any) -> list[Layer]:
        """The env's wrapper for each of `names`."""
        matched: list[Layer] = []
        layers, extra = visit(env, describe), []
        check_names(self.names, [layer.name for layer in layers], "this env")
        for layer in layers:
            if self.names[len(matched) : len(matched) + 1] == (layer.name,):
                matched.append(layer)
            elif layer.changes and not layer.adapts and layer.name not in self.fixed:
                # One that adapts makes another env fit.
                extra.append(layer.name)
        if len(matched) < len(self.names):
            order = ", ".join(self.names)
            raise ValueError(f"this policy was trained through {order}, in that order; {_ANYWAY}")
        if extra:
            raise ValueError(
                f"this policy was trained without the env's {extra[0]}, which changes observations "
                f"or actions. Wrap the env as in training; {_ANYWAY}"
            )
        return matched

    def _follows_lanes(self, before: Any, now: Any, lanes: int) -> bool:
        """Whether two values differ as the numbers of lanes do: they, or their arrays' shapes."""
        if isinstance(before, list) and isinstance(now, list):
            before, now = before[0][:1], now[0][:1]
            return lanes != self.lanes and (before, now) == ([self.lanes], [lanes])
        return (before, now) == (self.lanes, lanes)

    def _has_statistics(self, place: int, layer: Layer) -> bool:
        for path, before in self.statistics[place].items():
            now = layer.statistics.get(path)
            if now is None or not (self.run in now.runs or _are_close(before, now.moments)):
                return False
        return True

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The metadata and arrays that a policy's file holds of it, beside the names."""
        paths = [list(each) for each in self.statistics]
        meta = {"arguments": self.arguments, "statistics": paths, "lanes": self.lanes}
        return meta | {"run": self.run, "fixed": self.fixed}, {
            f"statistics{place}_{index}": moments
            for place, each in enumerate(self.statistics)
            for index, moments in enumerate(each.values())
        }

    @classmethod
    def unpack(
        cls, names: tuple[str, ...], meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> "Wrapping":
        statistics = tuple(
            {path: arrays[f"statistics{place}_{index}"] for index, path in enumerate(paths)}
            for place, paths in enumerate(meta["statistics"])
        )
        if not len(names) == len(statistics) == len(meta["arguments"]):
            raise ValueError("its wrappers do not fit their names")
        arguments = tuple(map(dict, meta["arguments"]))
        fixed = tuple(map(str, meta.get("fixed", ())))
        return cls(names, arguments, statistics, int(meta["lanes"]), str(meta["run"]), fixed)


class WrappingLog:
    """Follows the wrappers of an env in training. `latest` is for a policy that is taken now."""

    def __init__(self, env: Any, earlier: Wrapping | None) -> None:
        """`earlier` is that of the run that this one resumes."""
        self._env, self._earlier = env, earlier or Wrapping()
        self._run = self._earlier.run or secrets.token_hex(8)
        self._arguments = [layer.arguments for layer in visit(env, describe)]
        self.latest = Wrapping(fixed=fixed_names(env))
        self.are_in_doubt = False
        """Whether any wrapper must be watched, to learn if it changes anything."""
        self.update()

    def update(self) -> None:
        if not self._arguments:
            return
        layers = visit(self._env, describe)
        # A value that changes as the env runs is state, and no argument.
        self._arguments = [
            {path: value for path, value in kept.items() if layer.arguments.get(path) == value}
            for kept, layer in zip(self._arguments, layers, strict=True)
        ]
        self.are_in_doubt = not all(layer.changes for layer in layers)
        known = self._earlier.names
        places = [at for at, layer in enumerate(layers) if layer.changes or layer.name in known]
        statistics = tuple(
            {path: each.moments for path, each in layers[at].statistics.items()} for at in places
        )
        if any(statistics):
            visit(self._env, mark, self._run)
        self.latest = Wrapping(
            tuple(layers[at].name for at in places),
            tuple(self._arguments[at] for at in places),
            statistics,
            self._env.num_envs if places else 0,
            self._run if any(statistics) else "",
            self.latest.fixed,
        )


def check_names(needed: Sequence[str], present: Sequence[str], lacking: str) -> None:
    if missing := Counter(needed) - Counter(present):
        raise ValueError(
            f"this policy was trained through {', '.join(missing)}, which {lacking} lacks, so it "
            f"would get other inputs than it learnt from; {_ANYWAY}"
        )


def names_in(env: Any) -> list[str]:
    """Of the wrappers that may change observations or actions."""
    return [layer.name for layer in visit(env, describe)]


def _set_by_name(wrapper: Any, wanted: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    set_statistics(wrapper, wanted.get(type(wrapper).__name__, {}))


def _are_close(before: np.ndarray, now: np.ndarray) -> bool:
    if before.shape != now.shape:
        return False
    (means, variances), (new_means, new_variances) = (
        each[1:].reshape(2, -1) for each in (before, now)
    )
    spread, new_spread = np.sqrt(variances), np.sqrt(new_variances)
    gaps = np.maximum(abs(means - new_means), abs(spread - new_spread))
    return bool((gaps <= _TOLERANCE * spread).all())
