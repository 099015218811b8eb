"""A small intermediate form between a task's rules and LLVM.

`code` builds it, `numbers` and `maths` give it NumPy's arithmetic, `text` and `widen` print it for
one lane or for several, `module` adds the loops over lanes, and `jit.native` compiles the result.
`foreign` hands one call to Numba.
"""
