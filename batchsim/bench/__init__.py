"""Measuring speed, for `batchsim bench` and benchmarks/. docs/performance.md gives the method."""
