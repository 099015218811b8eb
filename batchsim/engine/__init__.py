"""Everything that tasks share: storage, kernels, streams, threads and the env itself."""
