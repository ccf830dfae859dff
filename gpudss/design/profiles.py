"""The design rows at which a hypothesis's effect is shown as fitted methylation."""

import itertools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudss.design.formula import model_rows
from gpudss.design.model import Design, Hypothesis
from gpudss.design.scaling import independent, is_indicator, well_scaled

log = logging.getLogger(__name__)

_MOST_CELLS = 1024


class _Setting(NamedTuple):
    """One value of one variable."""

    basis: NDArray[np.float64]
    words: str


class _Shown(NamedTuple):
    profiles: NDArray[np.float64]
    labels: tuple[str, ...]
    groups: tuple[tuple[int, ...], ...] = ()
    units: float | None = None


def with_profiles(design: Design, name: str, contrast: NDArray[np.float64]) -> Hypothesis:
    """The hypothesis of a contrast, shown at real levels and values of the covariates wherever it compares such."""
    shown = _among_cells(design, contrast) or _one_by_one(design, name, contrast)
    return Hypothesis(name, contrast, *shown)


def level_profiles(
    design: Design, label: str, levels: Sequence[int]
) -> tuple[NDArray[np.float64], tuple[str, ...], tuple[tuple[int, ...], ...]]:
    """The mean design row, name and samples of some levels of a factor."""
    settings = _settings(design, label)
    return _cells_shown(design, [{label: settings[level]} for level in levels])[:3]


def _settings(design: Design, label: str) -> list[_Setting]:
    """A factor's levels, or enough of a continuous variable's values to span it, from the least to the greatest."""
    variable = design.variables[label]
    if variable.is_factor:
        return [_Setting(*pair) for pair in zip(np.eye(len(variable.suffixes)), variable.suffixes, strict=True)]
    values = np.unique(variable.basis, axis=0)
    chosen = values[np.linspace(0, len(values) - 1, values.shape[1] + 1).round().astype(int)]
    if len(chosen) == 2:
        return [_Setting(row, f"{label} {row[0]:.12g}") for row in chosen]
    steps = range(len(chosen))
    return [_Setting(chosen[k], f"{variable.covariates[0]} at percentile {100 * k / steps[-1]:.0f}") for k in steps]


def _row(design: Design, cell: Mapping[str, _Setting]) -> NDArray[np.float64]:
    """The mean design row if every sample had the cell's values."""
    bases = {label: (cell.get(label) or variable).basis for label, variable in design.variables.items()}
    rows = model_rows(design.products, bases, len(design.samples))
    return np.where((rows == rows[0]).all(axis=0), rows[0], rows.mean(axis=0))


def _cells_shown(design: Design, cells: Sequence[Mapping[str, _Setting]]) -> _Shown:
    """Cells named by what differs between them, then by what they hold fixed."""
    varied = [label for label in cells[0] if len({cell[label].words for cell in cells}) > 1]
    factors = [label for label in cells[0] if design.variables[label].is_factor]
    fixed = ", ".join(
        f"{label} " * (label in factors) + s.words for label, s in cells[0].items() if label not in varied
    )
    labels = tuple(":".join(cell[label].words for label in varied) + f" at {fixed}" * bool(fixed) for cell in cells)
    profiles = np.array([_row(design, cell) for cell in cells])
    if set(varied) <= set(factors):
        members = [np.prod([design.variables[f].basis @ cell[f].basis for f in factors], axis=0) for cell in cells]
        return _Shown(profiles, labels, _groups(members))
    single = len(cells) == 2 and len(varied) == 1
    units = float(abs(cells[0][varied[0]].basis[0] - cells[1][varied[0]].basis[0])) if single else None
    return _Shown(profiles, labels, units=units)


def _groups(members: Sequence[NDArray[np.generic]]) -> tuple[tuple[int, ...], ...]:
    groups = tuple(tuple(np.flatnonzero(member).tolist()) for member in members)
    return groups if all(groups) else ()


def _grid(design: Design, contrast: NDArray[np.float64]) -> dict[str, list[_Setting]]:
    """The values of the tested variables. Those that they interact with are where R's coefficients hold them."""
    tested = {label for column in np.flatnonzero(contrast.any(axis=1)) for label, _ in design.products[column]}
    partners = {label for product in design.products if tested & dict(product).keys() for label, _ in product}
    grid = {}
    for label, variable in design.variables.items():
        if label in tested:
            grid[label] = _settings(design, label)
        elif label in partners:
            zero = _Setting(np.zeros(len(variable.suffixes)), f"{label} 0")
            grid[label] = [_settings(design, label)[0] if variable.is_factor else zero]
    return grid


def _among_cells(design: Design, contrast: NDArray[np.float64]) -> _Shown | None:
    """The combinations of values that differ by the contrast and nothing else, if there are such."""
    grid = _grid(design, contrast) if design.products else {}
    if not grid or math.prod(map(len, grid.values())) > _MOST_CELLS:
        return None
    cells = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    rows = np.array([_row(design, cell) for cell in cells])
    inverse = np.linalg.pinv(contrast)
    for row in rows:
        steps = rows - row
        amounts = steps @ inverse.T
        slack = 1e-12 * np.abs(steps).max(axis=1, keepdims=True)
        alike = np.flatnonzero((np.abs(steps - amounts @ contrast.T) <= slack).all(axis=1))
        if np.linalg.matrix_rank(amounts[alike]) == contrast.shape[1]:
            if contrast.shape[1] == 1:
                alike = alike[[amounts[alike].argmax(), amounts[alike].argmin()]]
            return _cells_shown(design, [cells[k] for k in alike])
    return None


def _one_by_one(design: Design, name: str, contrast: NDArray[np.float64]) -> _Shown:
    """Two profiles for each of the contrast's columns."""
    parts = []
    for number, weights in enumerate(contrast.T, start=1):
        used = np.flatnonzero(weights)
        own = design.columns[used[0]] if len(used) == 1 else name if contrast.shape[1] == 1 else f"contrast {number}"
        parts.append(
            _among_cells(design, weights[:, None])
            or _against_half(design, own, weights)
            or _interaction(design, weights)
            or _along(design, own, weights)
        )
    if len(parts) == 1:
        return parts[0]
    rows = {label: row for part in parts for label, row in zip(part.labels, part.profiles, strict=True)}
    return _Shown(np.array(list(rows.values())), tuple(rows))


def _against_half(design: Design, name: str, weights: NDArray[np.float64]) -> _Shown | None:
    """Weights that do not cancel a shift in every sample test a level against z = 0, which is 50%."""
    scaled, transform = well_scaled(design.matrix[:, kept := independent(design.matrix)])
    shift = np.linalg.lstsq(scaled, np.ones(len(scaled)))[0].round(9)
    total = float(weights[kept] @ transform @ shift)
    if not np.allclose(scaled @ shift, 1.0) or abs(total) <= 1e-9 * np.abs(weights).max():
        return None
    log.warning("%s is a level, not a difference: the test asks whether methylation differs from 50%%.", name)
    order = 1 if total > 0 else -1
    return _Shown(np.array([weights / total, 0.0 * weights][::order]), (name, "50%")[::order])


def _interaction(design: Design, weights: NDArray[np.float64]) -> _Shown | None:
    """An interaction's own cell, against what the other coefficients expect of it."""
    column, *others = np.flatnonzero(weights)
    if others or not design.products or len(product := design.products[column]) < 2:
        return None
    cell, spans = {}, []
    for label, k in product:
        variable = design.variables[label]
        cell[label] = max(_settings(design, label), key=lambda setting: setting.basis[k])
        spans += [] if variable.is_factor else [float(np.ptp(variable.basis[:, k]))]
    held = {label: settings[0] for label, settings in _grid(design, weights[:, None]).items()}
    row, words = _row(design, held | cell), ":".join(setting.words for setting in cell.values())
    order = 1 if weights[column] > 0 else -1
    profiles = [row, row - math.prod(spans) * weights / weights[column]]
    labels = (words, f"{words} without interaction")
    if len(product) == 2 and not spans:
        (first, reference), (second, start) = ((cell[label].words, _settings(design, label)[0].words) for label in cell)
        labels = (words, f"{words} as expected from {reference}")
        log.info(
            "The interaction is the change from %s to %s in %s, minus that in %s.", start, second, first, reference
        )
    return _Shown(np.array(profiles[::order]), labels[::order], units=spans[0] if len(spans) == 1 else None)


def _along(design: Design, name: str, weights: NDArray[np.float64]) -> _Shown:
    """The mean row, moved along the weights as far as the samples reach either way."""
    matrix, indicator, used = design.matrix, is_indicator(design.matrix), weights != 0
    reach = matrix @ weights / (weights @ weights)
    # Samples of a factor's other levels, which no tested column touches, take no part.
    apart = indicator & ~matrix[matrix[:, used].any(axis=1)].any(axis=0)
    inside = ~matrix[:, apart].any(axis=1)
    inside |= np.ptp(reach[inside]) == 0
    high, low = reach[inside].max(), reach[inside].min()
    ends = np.array([high, low if low < high else high - 1.0])
    profiles = matrix[inside].mean(axis=0) + np.outer(ends - reach[inside].mean(), weights)
    labels, units = (f"{name} high", f"{name} low"), None
    if used.sum() == 1:
        profiles[:, used] = np.outer(ends, weights[used])
        labels = (f"{name} {profiles[0, used][0]:.12g}", f"{name} {profiles[1, used][0]:.12g}")
        units = None if indicator[used].all() else float(np.ptp(profiles[:, used]))
    members = [inside & np.isclose(reach, end) for end in ends]
    two_groups = indicator[used].all() and (members[0] | members[1])[inside].all()
    return _Shown(profiles, labels, _groups(members) if two_groups else (), units)
