"""What jaxreg raises and warns of."""


class InputError(ValueError):
    """Input that cannot be used. The message names the argument, the value and the mend."""


class FitWarning(UserWarning):
    """A result that needs a second look: unconverged, diverged, or made without some of the data."""
