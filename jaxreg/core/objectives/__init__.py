"""An objective on each form of the data.

For descent, under jit:  `quadratic` on the summary, and `on_device` on rows that a device holds.
For the exact solvers:   `linear` and `nonlinear`, in `passes` over rows that may stream from a file.
"""
