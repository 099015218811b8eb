"""An array attribute of one lane, through which `env.state[2] = 0.1` reaches that lane."""

from typing import Any

import numpy as np

from batchsim.support.checks import unmasked


class LaneArray(np.ndarray):
    """A copy of a lane's array that passes writes on, also those into a row or slice of it.

    NumPy takes it for read-only, so a write that cannot be passed on, such as `np.copyto`, raises.
    A copy of it is writeable, and belongs to no lane.
    """

    _whole: "LaneArray | None" = None  # The array that this is a view of; None in that one.
    _source: tuple[Any, str] | None = None  # The env and its attribute; None in a view or copy.
    _stored = b""  # What the lane held when this was last read from it or written to it.

    @classmethod
    def of(cls, env: Any, name: str, values: np.ndarray) -> "LaneArray":
        array = values.copy().view(cls)
        array._source, array._stored = (env, name), values.tobytes()
        array.flags.writeable = False
        return array

    def shows(self, values: np.ndarray) -> bool:
        """Whether it still stands for the lane's array, which now has these `values`."""
        return self._source is not None and self._stored == values.tobytes()

    def __array_finalize__(self, parent: Any) -> None:
        if isinstance(parent, LaneArray):
            self._whole = parent if parent._source else parent._whole

    def __setitem__(self, index: Any, value: Any) -> None:
        unmasked("the value", value)
        self._unlocked()[index] = value
        self._pass_on()

    def fill(self, value: Any) -> None:
        self[...] = value

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        outs = options.get("out", ())
        if outs:
            options["out"] = tuple(a._unlocked() if isinstance(a, LaneArray) else a for a in outs)
        if isinstance(options.get("where"), LaneArray):
            options["where"] = np.asarray(options["where"])
        plain = [each._unlocked() if isinstance(each, LaneArray) else each for each in inputs]
        result = getattr(ufunc, method)(*plain, **options)
        for each in inputs[:1] if method == "at" else outs:
            if isinstance(each, LaneArray):
                each._pass_on()
        return outs[0] if len(outs) == 1 else result

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def _unlocked(self) -> np.ndarray:
        view = self.view(np.ndarray)
        view.flags.writeable = True
        return view

    def _pass_on(self) -> None:
        whole = self if self._source else self._whole
        if whole is None or whole._source is None or not np.may_share_memory(self, whole):
            return
        env, name = whole._source
        # As in Gymnasium, an array from before a step is no longer the env's.
        if whole.shows(env.read_array(name)):
            try:
                setattr(env, name, np.array(whole))
            finally:  # The lane may have refused the values, or rounded them.
                whole._unlocked()[...] = env.read_array(name)
                whole._stored = whole.tobytes()
