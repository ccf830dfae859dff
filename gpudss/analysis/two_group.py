"""The passes of DSS's two-group test."""

from functools import partial

import numpy as np

from gpudss.analysis.study import Study
from gpudss.data.result import Result
from gpudss.design.model import Design, Hypothesis
from gpudss.methods.dss.pairs import band_count
from gpudss.methods.dss.two_group import FILTER_SPAN, TwoGroups
from gpudss.stats.dispersion import Prior, estimate_prior


def dss_two_groups(study: Study, design: Design, hypothesis: Hypothesis, equal_disp: bool) -> Result:
    """The study's samples are group 1, then group 2."""
    engine, half, sizes = study.engine, study.span // 2, (len(hypothesis.groups[0]), len(hypothesis.groups[1]))
    model, width = TwoGroups(sizes, study.span, equal_disp), 6 * sum(sizes) + 30

    mask, surveys = engine.run("filter", model.survey, width=width, reach=FILTER_SPAN // 2)
    kept, ratios1, cells1, ratios2, cells2, *deep = np.sum([survey.totals for survey in surveys], axis=0).tolist()
    means = ratios1 / max(cells1, 1), ratios2 / max(cells2, 1)
    with engine.timed("prior"), engine.device.active():
        priors = [
            estimate_prior([survey.moments[k] for survey in surveys], deep[k])
            if rows.stop - rows.start > 1
            else Prior()
            for k, rows in enumerate(model.pools)
        ]
    del surveys

    disperse = partial(model.disperse, means=means, priors=priors)
    phi, weights = engine.run("dispersion", disperse, width=width, reach=half, reads=mask)
    mean_weights = (np.sum(weights, axis=0) / sizes / kept).tolist() if kept else [1.0, 1.0]

    test = partial(model.test, means=means, mean_weights=mean_weights)
    width += 3 * band_count(study.span)
    columns, tested = engine.run("test", test, width=width, reach=2 * half, reads=mask | phi)
    pval = columns.pop("pval")
    dropped = {
        "too few reads within 100 bp in a group": len(engine.sites) - int(kept),
        "a group has no reads": int(kept) - sum(tested),
    }
    found = {"mean": list(means), "m0": [prior.mean for prior in priors], "tau": [prior.sd for prior in priors]}
    return study.result(
        columns | phi | {"pval": pval}, design, hypothesis, dropped, priors=found, settings={"equal_disp": equal_disp},
        untested_rows=False,
    )  # fmt: skip
