"""Checking what a policy or checkpoint file holds."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from batchsim.support.files import PathLike


@contextmanager
def damage_reported(path: PathLike, kind: str) -> Iterator[None]:
    """Whatever goes wrong while a file's contents are taken apart is the file's fault."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{os.fspath(path)} is a damaged {kind}: {reason[:300]}") from error


def finite_array(
    arrays: Mapping[str, np.ndarray], name: str, shape: tuple[int, ...], dtype: object
) -> np.ndarray:
    array = arrays[name]
    if array.shape != shape or array.dtype != dtype:
        raise ValueError(f"{name} is {array.dtype} {array.shape}, where {shape} is needed")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return np.ascontiguousarray(array)
