"""The solvers, one a file. Each has `init`, `step` and `terminate`, and gives its own verdict."""
