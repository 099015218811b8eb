"""Intrinsics and overloads for NumPy's functions, and for the methods of arrays."""
