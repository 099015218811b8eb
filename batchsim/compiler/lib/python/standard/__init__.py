"""Overloads and stand-ins for more of Python's standard library."""

from batchsim.compiler.lib.python.standard import averages, callables, dates, hidden, queues  # noqa: F401
