"""The default method: p-values that hold their error rate, and regions with q-values."""

from gpudss.methods import Method
from gpudss.methods.calibrated.fit import CalibratedFit
from gpudss.regions.scanned import ScanCaller

METHOD = Method(CalibratedFit, CalibratedFit, ScanCaller, ("permutations", "seed", "hidden", "cells", "purity"))
