"""Ticks whose labels do not collide. This imports matplotlib, so it is itself imported at first use."""

from collections.abc import Sequence
from typing import cast

from matplotlib.axis import Axis
from matplotlib.ticker import Locator, MaxNLocator

# In ems. matplotlib allows every label three, however long it is.
_ALLOWED, _DIGIT, _GAP = 3, 0.64, 1


class RoomyLocator(Locator):
    """As many round numbers along an x axis as there is room to write."""

    def __init__(self, usual: MaxNLocator) -> None:
        self.usual = usual

    def __call__(self) -> Sequence[float]:
        axis = cast(Axis, self.axis)
        low, high = axis.get_view_interval()
        ems_per_unit = _ALLOWED * axis.get_tick_space() / abs(high - low)
        for count in range(9, 0, -1):
            self.usual.set_params(nbins=count)
            ticks = self.usual.tick_values(low, high)
            longest = max(map(len, axis.get_major_formatter().format_ticks(list(ticks))))
            if (ticks[1] - ticks[0]) * ems_per_unit >= _DIGIT * longest + _GAP:
                break
        return ticks
