"""The look of matplotlib figures."""

from io import BytesIO

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpudss.report.palette import INK, MUTED


class Plot(Figure):
    """A figure that a notebook shows although pyplot does not know of it."""

    def png(self, dpi: int) -> bytes:
        self.savefig(image := BytesIO(), format="png", dpi=dpi)
        return image.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png(100)


def tidy(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(MUTED)
    axes.tick_params(color=MUTED, labelcolor=INK, labelsize=8.5, length=3)
    axes.set_xlabel("", color=INK, size=9.5)
    axes.set_ylabel("", color=INK, size=9.5)
    return axes
