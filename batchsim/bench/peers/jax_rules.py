"""A task file's own `step` and `observe` under `jax.jit(jax.vmap(...))`, in float32.

The file is ported as a person would port it: `jax.numpy` stands for NumPy and `math`, and
`a[i] = x` becomes `a = a.at[i].set(x)`. That suits rules that are arithmetic on arrays. As in Brax,
a lane that ends goes back to its first state, so JAX is spared the random draws of a reset.
"""

import ast
import functools
import inspect
import math
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from batchsim.bench.peers.jax_envs import Step, caller, load_jax
from batchsim.bench.timing import NamedLoops, TimedLoop, action_pool

_FIRST_STATES, _CHECKED_STEPS, _TOLERANCE = 64, 3, 1e-3


def same_rules(task: str, lanes: int) -> NamedLoops:
    jax, port = load_jax(), _port_of(task)
    first = {name: np.resize(v, (lanes, *v.shape[1:])) for name, v in port.first.items()}
    pool = jax.device_put(action_pool(port.env.single_action_space, lanes))
    for name, axis in (("lanes first", 0), ("lanes last", -1)):
        states = {field: np.moveaxis(values, 0, axis) for field, values in first.items()}
        carry = (states, np.zeros(lanes, np.int32), states)
        yield name, TimedLoop(caller(port.batched(axis), carry), pool, lanes)


class _Port:
    def __init__(self, task: str) -> None:
        from batchsim.tasks import make

        self.env: Any = make(task, _FIRST_STATES, compiled=False)
        self.env.reset(seed=0)
        self.first, self._rules = self._states(), _ported(task)
        self._params = self.env.lane(0).params

    def batched(self, axis: int) -> Step:
        """`axis` is that of the lanes in the state's arrays."""
        axes = (axis, 0, axis)
        return load_jax().vmap(self._step, (axes, 0), (axes, 0))

    def check(self) -> None:
        """Refuse a port that does not do what Python does with the same rules."""
        env, jax = self.env, load_jax()
        step = jax.jit(self.batched(0))
        for actions in action_pool(env.single_action_space, env.num_envs)[:_CHECKED_STEPS]:
            carry = (self._states(), np.zeros(env.num_envs, np.int32), self.first)
            try:
                ported = step(carry, actions)[1]
            except (TypeError, IndexError) as error:
                cause = str(error).partition("\n")[0]
                raise TypeError(f"it cannot trace these rules: {cause}") from None
            *expected, terminated, truncated, info = env.step(actions)
            going = ~(terminated | truncated | info["first"])
            for ours, theirs in zip(*map(jax.tree.leaves, (expected, ported[:2])), strict=True):
                theirs = np.reshape(theirs, ours.shape)
                if not np.allclose(theirs[going], ours[going], _TOLERANCE, _TOLERANCE):
                    raise ValueError("these rules give other results on its immutable arrays")

    def _states(self) -> dict[str, np.ndarray]:
        return {name: self.env.get_attr(name) for name in vars(self.env.task.state)}

    def _step(self, carry: Any, action: Any) -> Any:
        jnp = load_jax().numpy
        fields, elapsed, first = carry
        state = SimpleNamespace(**fields)
        reward, terminated, *cut = self._call("step", state, action=action, info=SimpleNamespace())
        truncated = jnp.any(jnp.array([*cut, elapsed + 1 == self.env.max_episode_steps]))
        ended = jnp.logical_or(terminated, truncated)
        fields = {
            name: jnp.where(ended, start, jnp.asarray(getattr(state, name), start.dtype))
            for name, start in first.items()
        }
        seen = jnp.asarray(self._call("observe", SimpleNamespace(**fields)))
        carry = (fields, jnp.where(ended, 0, elapsed + 1), first)
        return carry, (seen, reward, terminated, truncated)

    def _call(self, name: str, state: Any, **given: Any) -> Any:
        given |= {"state": state, "params": self._params, "tables": self.env.task.tables}
        rule = getattr(self._rules, name)
        wanted = inspect.signature(rule).parameters
        if others := wanted.keys() - given.keys():
            raise TypeError(f"{name} takes {min(others)}")
        return rule(**{each: given[each] for each in wanted})


@functools.cache
def _port_of(task: str) -> _Port:
    port = _Port(task)
    port.check()
    return port


def _ported(task: str) -> Any:
    """The task's class, from its file as JAX needs it."""
    jnp = load_jax().numpy
    file, _, name = task.rpartition(":")
    tree = ast.fix_missing_locations(_Immutable().visit(ast.parse(Path(file).read_bytes())))
    sys.path.insert(0, str(Path(file).resolve().parent))
    names: dict[str, Any] = {"__name__": __name__, "_set_item": _set_item, "_index": np.s_}
    exec(compile(tree, file, "exec"), names)
    names |= {key: jnp for key, value in names.items() if value is np or value is math}
    names |= {"float": jnp.float32, "bool": jnp.bool_}
    return names[name]


def _set_item(array: Any, index: Any, value: Any) -> Any:
    if hasattr(array, "at"):
        return array.at[index].set(load_jax().numpy.asarray(value))
    array[index] = value
    return array


class _Immutable(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        target, *others = node.targets
        return node if others else self._stored(target, node.value, node)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        return self._stored(node.target, ast.BinOp(node.target, node.op, node.value), node)

    def _stored(self, target: Any, value: Any, statement: ast.stmt) -> ast.AST:
        if not isinstance(target, ast.Subscript):
            return statement
        while isinstance(target, ast.Subscript):
            index = ast.Subscript(ast.Name("_index"), target.slice)
            target = target.value
            value = ast.Call(ast.Name("_set_item"), [target, index, value], [])
        return ast.parse(f"{ast.unparse(target)} = {ast.unparse(value)}").body[0]
