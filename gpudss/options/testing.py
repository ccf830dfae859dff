"""How the units are modelled and tested. A method names the options of `Fitting` and `Relabelling` that it takes."""

from dataclasses import dataclass
from typing import Any

from gpudss.errors import InputError
from gpudss.options import Options, names, option

SPAN, PERMUTATIONS, SEED = 500, 20, 0


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Fitting(Options):
    method: str = option("calibrated", "calibrated: p-values that hold. dss: R's DSS's numbers.", "calibrated|dss")
    span: int | None = option(None, "The smoothing window; 0 for none.", "BP", shown=SPAN, within=(0, 100_000))
    regions: Any = option(
        None, "Test each of these regions as a unit. In Python, also a DataFrame with 1-based chr, start and end.",
        "BED")
    tiles: int | None = option(None, "Test tiles of this length as units.", "BP", within=(1, 2**32))
    equal_disp: bool = option(False, "One dispersion for both groups (dss).")
    hidden: int | str = option(
        "auto", "Unrecorded factors to allow for: as many as are found, a number, or 0 for none (calibrated).",
        "auto|N", convert=lambda given: _hidden(str(given)))
    control: tuple[str, ...] | None = option(
        None, "Unmethylated contigs that show each sample's failed conversion (calibrated).", "CHROM,...",
        shown="the usual ones, by name", convert=names)
    cells: tuple[str, ...] | None = option(
        None, "The sheet's columns of cell shares: test within each cell type (calibrated).", "COLUMN,...",
        convert=names)
    purity: str | None = option(
        None, "The sheet's column of tumour purity: test the difference in pure tumour (calibrated).", "COLUMN")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.regions is not None and self.tiles is not None:
            raise InputError("Both regions and tiles were given. Choose one.")
        if self.cells is not None and self.purity is not None:
            raise InputError("Both cells and purity were given. Give purity as one of the cell shares.")
        if self.pooled and self.span:
            raise InputError("span does not apply to given regions or tiles, which are tested whole. Leave it out.")

    @property
    def pooled(self) -> bool:
        """Whether the units are given regions or tiles."""
        return self.regions is not None or self.tiles is not None

    @property
    def window(self) -> int:
        """The span to smooth over."""
        return 0 if self.pooled else SPAN if self.span is None else self.span


@dataclass(frozen=True, kw_only=True)
class Relabelling(Options):
    permutations: int | None = option(
        None, "The most relabellings behind the regions' q-values (calibrated).", "N", shown=PERMUTATIONS,
        within=(0, 1_000))
    seed: int | None = option(None, "Chooses the relabellings (calibrated).", "N", shown=SEED, within=(0, 2**63))
# fmt: on


def _hidden(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise InputError(f"--hidden is {text!r}. Give auto, a number of factors, or 0 for none.")
    return text if text == "auto" else int(text)
