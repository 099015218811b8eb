"""Other spellings of a container's methods: `list.sort(a)`, and `operator.setitem(a, 0, 1)`."""

import collections
import functools
import operator
from collections.abc import Callable

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import operators, subscripts
from batchsim.compiler.lib.registry import intrinsic, overload
from batchsim.compiler.values.base import type_of

_CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque, collections.OrderedDict)
_IN_PLACE = "add sub mul truediv floordiv mod pow lshift rshift and_ or_ xor matmul"


def _call_method(
    kind: type, name: str, owner: object, /, *args: object, **keywords: object
) -> object:
    if type_of(owner) is not kind:  # A subclass may have another method of this name.
        raise Unsupported(
            f"compiled code can call {kind.__name__}.{name} only for a {kind.__name__}"
        )
    return trace().call(trace().call(getattr, owner, name), *args, **keywords)


def _in_place(function: Callable[..., object], a: object, b: object, /) -> object:
    return operators.in_place(function, a, b)


for _kind in _CONTAINERS:
    for _name, _method in vars(_kind).items():
        if type(_method) is type(list.sort) and not _name.startswith("_"):
            intrinsic(_method, folds=False)(functools.partial(_call_method, _kind, _name))

for _name in _IN_PLACE.split():
    intrinsic(getattr(operator, "i" + _name.strip("_")), folds=False)(
        functools.partial(_in_place, getattr(operator, _name))
    )
intrinsic(operator.setitem, folds=False, resolves=False)(subscripts.set_item)
overload(operator.contains)(lambda a, b, /: b in a)
overload(operator.countOf)(lambda a, b, /: sum(b in (item,) for item in a))


@overload(operator.delitem, folds=False)
def _delete(a: dict[object, object], b: object, /) -> None:
    del a[b]
