"""Every column of the site and region tables: its name, its type as users get it, and its meaning."""

from fnmatch import fnmatchcase
from typing import NamedTuple


class Column(NamedTuple):
    dtype: str
    meaning: str


# A * stands for a group's number, or for a dot and its name.
_DECLARED = {
    "category": {"chr": "The chromosome"},
    "int64": {
        "pos": "The cytosine's 1-based position",
        "start": "The region's first base, 1-based",
        "end": "The region's last base",
        "length": "The region's length in bp",
        "nCG": "The region's sites",
        "reads*": "The group's reads",
        "covered*": "The group's samples that have reads",
    },
    "float64": {
        "mu*": "The group's level, from 0 to 1",
        "meanMethy*": "The group's level in the region",
        "diff": "The first group's level minus the second's",
        "diff.se": "The difference's standard error",
        "diff.Methy": "The first group's level in the region minus the second's",
        "diff.lower": "The lower end of the difference's 95% interval",
        "diff.upper": "The upper end of the difference's 95% interval",
        "slope": "The difference for one unit of the covariate",
        "stat": "The test statistic, on the scale of a normal score",
        "areaStat": "The sum of the sites' statistics",
        "phi*": "The group's dispersion",
        "pval*": "The p-value",
        "fdr*": "Benjamini and Hochberg's adjustment of the p-value over all that was tested",
        "qval": "The region's q-value",
        "postprob.overThreshold": "The chance that the difference is beyond delta",
    },
    "str": {
        "name": "The given region's name",
        "direction": "Which group is higher",
        "kind": "focal, or block",
        "beyond.shift": "Whether the region differs by more than a genome-wide shift explains: yes or no",
    },
}
COLUMNS = {name: Column(dtype, meaning) for dtype, own in _DECLARED.items() for name, meaning in own.items()}


def column(name: str) -> Column:
    """The declaration of a column. One that has none is a fault in gpudss."""
    for pattern, declared in COLUMNS.items():
        if fnmatchcase(name, pattern):
            return declared
    raise KeyError(name)
