"""The public names, for editors and type checkers. `__init__.py` imports the same ones lazily."""

from gpudss.api import call_dml as call_dml
from gpudss.api import call_dmr as call_dmr
from gpudss.api import dml_fit as dml_fit
from gpudss.api import dml_test as dml_test
from gpudss.api import dml_test_mixture as dml_test_mixture
from gpudss.api import load as load
from gpudss.api import save as save
from gpudss.data.counts import Counts as Counts
from gpudss.data.result import Result as Result
from gpudss.errors import DeviceError as DeviceError
from gpudss.errors import GpudssError as GpudssError
from gpudss.errors import InputError as InputError
from gpudss.errors import ResourceError as ResourceError
from gpudss.io.anndata import from_anndata as from_anndata
from gpudss.io.anndata import to_anndata as to_anndata
from gpudss.io.genes import read_genes as read_genes
from gpudss.io.read import read_counts as read_counts
from gpudss.io.read import read_selections as read_selections
from gpudss.io.store import write_store as write_store
from gpudss.io.tracks import write_tracks as write_tracks
from gpudss.methods._fit import Fit as Fit
from gpudss.report.annotation import annotate as annotate
from gpudss.report.annotation import write_annotation as write_annotation
from gpudss.report.html import write_report as write_report
from gpudss.report.region_plot import plot_region as plot_region
from gpudss.simulation.experiment import simulate as simulate
from gpudss.stats.primitives import benjamini_hochberg as benjamini_hochberg
from gpudss.stats.primitives import eb_dispersion as eb_dispersion
from gpudss.stats.primitives import moving_average as moving_average
from gpudss.stats.primitives import wald_test as wald_test
from gpudss.stats.primitives import weighted_least_squares as weighted_least_squares

__version__: str
