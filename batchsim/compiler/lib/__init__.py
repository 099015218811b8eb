"""Python's built-ins and NumPy, for values that depend on the lane.

An *intrinsic* emits code. An *overload* is plain Python, which the interpreter runs in place of the
original.
"""
