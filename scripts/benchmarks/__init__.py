"""The cases of scripts/benchmark.py. Each is a name, and a function that builds jaxreg and its peers."""
