"""Neural networks in staged code, and how they are trained.

Each layer has a file, with its forward pass, its backward pass and its export. In the order that
an observation meets them: inputs.py, dense.py, categorical.py or gaussian.py (heads.py picks one),
and actions.py. An export adds operators to a `Graph`, from which ONNX and PyTorch models are made.

Layers work on a *tile*: WIDTH samples at once, held as one SIMD vector for each unit. A sample's
place in those vectors is its *slot*. A *delta* is the gradient of the loss at a unit.

products.py has the dense layers' matrix products, and simd.py the maths on vectors.
actor_critic.py holds two networks in training, and minibatches.py fits them to any losses.
"""
