"""The layers that come before the dense stack: convolutions, a sparse layer and a GRU.

A tile gives every sample the same work, and so cannot skip a zero. Here a vector holds the units of
one sample instead. A layer takes that sample's *entries*, the index and the value of each input
that is not 0, and so costs only what is set. That goes for one-hot and binary observations, and for
what a ReLU leaves of a convolution's outputs.

plan.py decides which of these layers an observation gets, and layout.py where their weights and
units lie. entries.py lists entries, which convolution.py and sparse.py take. gru.py is the memory.
samples.py takes one sample through the layers. passes.py does so for a group, adds the GRU's steps,
and hands the results to the dense stack's tiles.
"""
