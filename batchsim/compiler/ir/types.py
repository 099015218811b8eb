"""The IR's types. They are LLVM's own names, such as "i64", "ptr" and "<8 x double>"."""

import numpy as np

from batchsim.compiler.errors import Unsupported

_OF_DTYPE = {np.dtype(bool): "i1", np.dtype(np.float64): "double", np.dtype(np.float32): "float"}
_OF_DTYPE |= {np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)}
_BYTES = {"double": 8, "ptr": 8, "i64": 8, "float": 4, "i32": 4, "i16": 2}
_SUFFIXES = {"double": "f64", "float": "f32", "ptr": "p0"}
FLOATS = ("float", "double")


def llvm_type(dtype: np.dtype, width: int | None = None) -> str:
    if dtype not in _OF_DTYPE:
        hint = ": convert to float first" if dtype == np.float16 else ""
        raise Unsupported(f"compiled code cannot compute in {dtype}{hint}")
    return vector(_OF_DTYPE[dtype], width)


def vector(element: str, width: int | None) -> str:
    """Without a `width` it is the element's own type."""
    return element if width is None else f"<{width} x {element}>"


def width_of(kind: str) -> int | None:
    return int(kind[1 : kind.index(" ")]) if kind[0] == "<" else None


def element_of(kind: str) -> str:
    return kind[kind.rindex(" ") + 1 : -1] if kind[0] == "<" else kind


def element_bytes(kind: str) -> int:
    return _BYTES.get(element_of(kind), 1)


def intrinsic_name(name: str, *kinds: str) -> str:
    """LLVM's full name for an intrinsic, which spells the types that it is used with."""
    elements = (_SUFFIXES.get(element_of(kind), element_of(kind)) for kind in kinds)
    widths = (f"v{width_of(kind)}" if width_of(kind) else "" for kind in kinds)
    return ".".join(["llvm", name, *map(str.__add__, widths, elements)])


def conversion(source: np.dtype, target: np.dtype) -> str:
    """LLVM's instruction for a cast between two dtypes, of which `target` is not bool."""
    grows = source.kind == "b" or target.itemsize > source.itemsize
    if source.kind == "f":
        return "fptosi" if target.kind != "f" else "fpext" if grows else "fptrunc"
    if target.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    return "trunc" if not grows else "sext" if source.kind == "i" else "zext"


def comparison(test: str, dtype: np.dtype) -> str:
    """LLVM's instruction for a `test` such as "lt". NaN passes only "ne"."""
    if dtype.kind == "f":
        return "fcmp une" if test == "ne" else f"fcmp o{test}"
    sign = "" if test in ("eq", "ne") else "s" if dtype.kind == "i" else "u"
    return f"icmp {sign}{test}"
