"""Everything that tasks share: storage, kernels, streams, threads and the env itself.

Other packages may use the modules of this folder but `stepper`, and whatever the `__init__` of a
folder below offers them.
"""
