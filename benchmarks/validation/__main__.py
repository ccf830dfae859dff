"""Writes the tables and the plot of docs/validation.md. Every draw is seeded."""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path

from benchmarks.validation import cohorts, hard_cases, models, papers, real, regions, simulated
from benchmarks.validation.page import Tables, fill

ROOT = Path(__file__).parents[2]


def main() -> None:
    parts: dict[str, Callable[[], Tables]] = {
        "people": lambda: regions.people(options.data),
        "outside": lambda: regions.outside(options.data),
        "real": lambda: real.real_data(options.data),
        "null": lambda: simulated.null_sites(options.docs / "images"),
        "power": simulated.power,
        "models": models.null_models,
        "cohorts": cohorts.null_cohorts,
        "small": hard_cases.small_inputs,
        "depth": hard_cases.uneven_depth,
        "effects": hard_cases.effect_sizes,
        "general": papers.general,
        "single": lambda: papers.single(options.data),
    }
    parser = argparse.ArgumentParser("python -m benchmarks.validation", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="the parts to run")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data", help="the public data sets")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs", help="the folder of validation.md and images/")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in options.only:
        try:
            tables = parts[name]()
        except real.AbsentDataError as reason:
            print(f"{name}: skipped, and left as it is in the page, because {reason}.\n")
            continue
        print(f"{name}:", *tables.values(), sep="\n\n", end="\n\n", flush=True)
        fill(options.docs / "validation.md", tables)


if __name__ == "__main__":
    main()
