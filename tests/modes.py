"""The values of `make`'s `compiled` under which tests of the wider contract run."""

COMPILED = [True, False]
