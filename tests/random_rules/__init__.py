"""Random rules for testing the compiler. `python -m random_rules FAMILY SEED` prints one.

`expressions` has the families that compute, and `aliases` the one that names, changes and reads the
same arrays, lists and objects in many ways. `comparing` runs the latter.
"""
