"""The numbers of R's DSS 2.46: Wu et al. (2015) for two groups, and Park and Wu (2016) for general designs."""

from gpudss.methods import Method
from gpudss.methods.dss.general import GeneralFit
from gpudss.methods.dss.two_group import TwoGroupFit
from gpudss.regions.thresholds import ThresholdCaller

METHOD = Method(GeneralFit, TwoGroupFit, ThresholdCaller, ("equal_disp",))
