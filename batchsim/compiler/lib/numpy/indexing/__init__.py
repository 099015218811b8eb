"""Subscripts of arrays: integers, slices, masks and arrays of indices."""

from batchsim.compiler.lib.numpy.construction import writable
from batchsim.compiler.lib.numpy.indexing.access import STORED, Masked, get, masked, put
from batchsim.compiler.lib.numpy.indexing.selecting import sliced

__all__ = ["STORED", "Masked", "get", "masked", "put", "sliced", "writable"]
