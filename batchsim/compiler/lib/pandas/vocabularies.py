"""A column's distinct values and its dtype as a text, which is a pickle's digits.

A snapshot has such texts. So one that this process has not written may name only plain data.
"""

import functools
import hashlib
import io
import pickle
import sys
from typing import Any

_PLAIN_NAMES = {
    "builtins": "complex",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "numpy": "dtype ndarray scalar _reconstruct _frombuffer",
    "pandas": """BooleanDtype CategoricalDtype DatetimeTZDtype Float32Dtype Float64Dtype Index
        Int8Dtype Int16Dtype Int32Dtype Int64Dtype NA StringArray StringDtype UInt8Dtype
        UInt16Dtype UInt32Dtype UInt64Dtype _nat_unpickle _new_Index _timedelta_unpickle
        _unpickle_timestamp __pyx_unpickle_NDArrayBacked""",
}
_written: set[bytes] = set()
"""The digests of this process's own pickles."""


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_listed = name in _PLAIN_NAMES.get(module.partition(".")[0], "").split()
        if not (is_listed and module in sys.modules):
            raise ValueError(f"a column cannot be read back with a {module}.{name} in it")
        return super().find_class(module, name)


def text_of(words: tuple[object, ...], dtype: object) -> str:
    _written.add(hashlib.sha256(data := pickle.dumps((words, dtype))).digest())
    return data.hex()


@functools.lru_cache(64)
def read(text: str) -> tuple[tuple[object, ...], Any]:
    is_own = hashlib.sha256(data := bytes.fromhex(text)).digest() in _written
    return (pickle.Unpickler if is_own else _PlainUnpickler)(io.BytesIO(data)).load()
