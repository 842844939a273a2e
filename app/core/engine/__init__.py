"""The compiled engine that trains and evaluates ensembles of dense networks.

The entry points are `trainer.Trainer` and `network.Network`. A training call descends through
`epoch_loop`, `train_step` and `parallel.intra_step` to `forward_backward` and `weight_updates`.
Kernels never allocate: `allocation` creates all buffers and binds them to the records of `state`.

A member is one network of the ensemble. A chunk (micro-batch) is the set of rows in one forward
pass: a whole batch, or part of a large one. A panel is a range of the first layer's units whose
weights are stored as a separate matrix.
"""
