"""The `jaxreg` command."""

from jaxreg.cli.start import main

__all__ = ["main"]
