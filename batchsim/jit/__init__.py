"""The only package that knows Numba's and LLVM's internals."""
