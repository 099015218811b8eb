"""The code around a function that `functions.compiled` takes: its arguments, and its arena."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from batchsim.compiler import pipeline
from batchsim.compiler.backend import runtime
from batchsim.compiler.context import trace
from batchsim.compiler.frontend.scope import Scope
from batchsim.compiler.functions import Parameter
from batchsim.compiler.ir.code import NULL, Buffer, Function, Space, builder, constant, parameters
from batchsim.compiler.ir.types import llvm_type
from batchsim.compiler.staging.calls import define
from batchsim.compiler.staging.flow import Pointer
from batchsim.compiler.values import arrays
from batchsim.compiler.values.numbers import INT, Num


def translate_call(scope: Scope, types: Sequence[Parameter]) -> pipeline.Translation:
    """A C function that takes the address of its arguments' words, and gives a fault or null."""
    (function,) = scope.roots

    def emit() -> None:
        now, places = trace(), itertools.count()
        words = Buffer(Space.SHARED, "i64", base=now.function.parameters["words"])

        def number(dtype: np.dtype, is_weak: bool) -> Num:
            word = now.load(words, constant("i64", next(places)), llvm_type(dtype))
            return Num(word, dtype, is_weak)

        def argument(kind: Parameter) -> Num | arrays.Array:
            dtype = np.dtype(kind.dtype)
            if kind.ndim is None:
                return number(dtype, kind.is_weak)
            address = now.load(words, constant("i64", next(places)), "ptr")
            shape = [number(INT, True) for _ in range(kind.ndim)]
            return arrays.dense(arrays.new_memory(Space.POINTER, dtype, None, address), shape)

        now.call(function, *map(argument, types))
        now.give_back(NULL)

    body = pipeline.translate(
        lambda: Function(function.__name__, "ptr", parameters(words="ptr", arena="ptr")),
        emit,
        scope,
    )

    def entry(words: Pointer) -> Pointer:
        with runtime.arena_for(body.entry) as arena:
            fault = builder().call_function(body.entry, words.node, arena.node)
        return Pointer(fault, np.int64)

    return replace(body, entry=define(entry, Pointer(NULL, np.int64)))
