"""The C library's `pow`, for `exact=True`.

NumPy squares a scalar with it, and about one result in a thousand differs from `x * x` in the last
bit. LLVM would turn `math.pow(x, 2.0)` into that product.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from batchsim.jit.compiler import primitive

_DOUBLE = ir.DoubleType()


@primitive(math.pow)
def power(typing_context: Any, base: Any, exponent: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_DOUBLE, [_DOUBLE] * 2)
        function = cgutils.get_or_insert_function(builder.module, kind, "pow")
        function.attributes.add("nobuiltin")
        return builder.call(function, args)

    return types.float64(types.float64, types.float64), codegen
