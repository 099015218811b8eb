"""The library functions whose result depends on their arguments alone. `folding` calls only these.

They may still change an argument, which `folding` finds out for itself.
"""

import collections
import enum
import sys
from types import FunctionType, ModuleType

import numpy as np

from batchsim.compiler.frontend.inspection import is_library

# Nothing at the top of these modules reads or keeps any state.
_MODULES = {"math", "cmath", "operator", "itertools", "bisect", "heapq", "statistics", "fractions"}
_PACKAGES = ("linalg", "fft", "polynomial", "char", "strings", "lib.scimath", "lib.stride_tricks")
_NUMPY_MODULES = tuple(f"numpy.{name}" for name in _PACKAGES)
_SCIPY_MODULES = ("scipy.linalg", "scipy.special", "scipy.spatial.distance", "scipy.ndimage")
_FUNCTIONS = {
    "builtins": """abs all any ascii bin bool bytes callable chr complex dict divmod enumerate
        filter float format frozenset hex int isinstance issubclass iter len list map max min next
        object oct ord pow range repr reversed round set slice sorted str sum tuple type zip""",
    "collections": "Counter OrderedDict defaultdict deque",
    "functools": "reduce",
    "string": "capwords",
    # Besides its ufuncs, its number types, and the functions that dispatch on arrays.
    "numpy": """arange array asanyarray asarray asarray_chkfinite ascontiguousarray asfortranarray
        bartlett base_repr binary_repr blackman broadcast broadcast_shapes datetime_data
        diag_indices dtype empty eye finfo format_float_positional format_float_scientific
        frombuffer fromfunction fromiter fromstring full hamming hanning identity iinfo indices
        isdtype isfortran isscalar issubdtype iterable kaiser mask_indices mintypecode ndenumerate
        ndindex nditer ones poly1d promote_types require row_stack tri tril_indices triu_indices
        typename zeros""",
}
_NAMES = {module: set(names.split()) for module, names in _FUNCTIONS.items()}
# These dispatch on arrays, but write files, follow the print options or look at addresses.
_NOT_OF_ITEMS = ("save", "array2string", "array_repr", "array_str", "shares_", "may_share_")

_READING = "copy count index __contains__ __getitem__ __len__"
_METHODS: dict[type | tuple[type, ...], str] = {
    (list, collections.deque): _READING,
    dict: f"{_READING} get keys values items fromkeys elements most_common total",
    set: f"""{_READING} difference intersection isdisjoint issubset issuperset symmetric_difference
        union""",
    (np.ndarray, np.generic): f"""{_READING} all any argmax argmin argpartition argsort
        as_integer_ratio astype bit_count byteswap choose clip compress conj conjugate cumprod
        cumsum diagonal dot flatten hex is_integer item max mean min nonzero prod ravel repeat
        reshape round searchsorted squeeze std sum swapaxes take tobytes tolist trace transpose
        var view""",
    np.ufunc: "accumulate outer reduce reduceat",
}
_IMMUTABLE = (int, float, complex, str, bytes, tuple, frozenset, range, slice, np.dtype)


def is_pure(function: object) -> bool:
    """Of a method, this says nothing of what its object holds."""
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if isinstance(function, np.ufunc):
        return not name.endswith("(vectorized)")  # `np.frompyfunc` hides any function in one.
    if isinstance(function, enum.EnumType):
        return is_library(function)
    if owner is not None and not isinstance(owner, ModuleType):
        return _is_pure_method(owner if isinstance(owner, type) else type(owner), name)
    if not isinstance(function, type) and hasattr(function, "__objclass__"):
        return _is_pure_method(function.__objclass__, name)
    module = str(getattr(function, "__module__", "")).lstrip("_")
    if isinstance(function, np.poly1d) or module.startswith(_NUMPY_MODULES):
        return name != "set_default_printstyle"
    if module.startswith(_SCIPY_MODULES):
        return not isinstance(function, type) and not name.endswith("seterr")
    if isinstance(function, FunctionType) and function.__qualname__ == f"Counter.{name}":
        return module == "collections" and _is_pure_method(dict, name)
    if module.partition(".")[0] == "numpy" and name not in _NAMES["numpy"]:
        is_number_type = isinstance(function, type) and issubclass(function, np.generic)
        dispatches = isinstance(function, type(np.sum)) and not name.startswith(_NOT_OF_ITEMS)
        return is_number_type or dispatches
    module = module.partition(".")[0]
    is_listed = module in _MODULES or name in _NAMES.get(module, ())
    home = sys.modules.get(module)
    return is_listed and is_library(function) and getattr(home, name, None) is function


def _is_pure_method(kind: type, name: str) -> bool:
    if issubclass(kind, _IMMUTABLE) and name not in ("tofile", "dump", "__hash__", "__sizeof__"):
        return True
    return any(issubclass(kind, key) and name in names.split() for key, names in _METHODS.items())
