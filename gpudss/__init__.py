"""Differentially methylated loci and regions from bisulfite and nanopore counts, on CPU and CUDA.

Each name is imported when it is first used, so importing the package is quick and touches no device.
"""

import importlib
from typing import Any

__version__ = "0.2.0"

_MODULES = {
    "methods._fit": ("Fit",),
    "stats.primitives": (
        "benjamini_hochberg",
        "eb_dispersion",
        "moving_average",
        "wald_test",
        "weighted_least_squares",
    ),
    "data.result": ("Result",),
    "simulation.experiment": ("simulate",),
    "api": ("call_dml", "call_dmr", "dml_fit", "dml_test", "dml_test_mixture", "load", "save"),
    "data.counts": ("Counts",),
    "errors": ("DeviceError", "GpudssError", "InputError", "ResourceError"),
    "io.anndata": ("from_anndata", "to_anndata"),
    "io.read": ("read_counts", "read_selections"),
    "io.store": ("write_store",),
    "report.annotation": ("annotate", "write_annotation"),
    "io.genes": ("read_genes",),
    "report.html": ("write_report",),
    "report.region_plot": ("plot_region",),
    "io.tracks": ("write_tracks",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpudss' has no attribute {name!r}")
    return getattr(importlib.import_module(f"gpudss.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
