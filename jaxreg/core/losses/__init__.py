"""The losses, one a file. `jaxreg.losses` names those that users may choose."""
