"""What an analysis asks of a GPU, counted on the mock card. Nothing here is a measurement of a card."""

import argparse
import collections
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from tests.support.cuda_mock import driver

GENOME_SITES = 28_000_000


def analysis(method: str, design: str | None) -> Callable[..., Any]:
    """From host counts to the tables of sites and regions on the host."""
    import gpudss

    def run(counts: Any, device: str = "cuda") -> Any:
        if design:
            result = gpudss.dml_fit(counts, design, method=method, device=device).test(term="group")
        else:
            result = gpudss.dml_test(counts, compare=("group", "A", "B"), method=method, device=device)
        return result.to_frame(), gpudss.call_dmr(result)

    return run


def simulated(sites: int, samples: int) -> Any:
    import gpudss

    return gpudss.simulate(sites=sites, groups=(samples // 2, samples - samples // 2), age=True).counts


def serial_seconds(machine: driver.Machine, run: Callable[[], Any]) -> float:
    """This thread's processor time, less what it spends on the card's work."""
    machine.reset()
    began = time.thread_time()
    run()
    return time.thread_time() - began - machine.seconds[threading.get_ident()]


def count(options: argparse.Namespace) -> int:
    machine = driver.install()
    logging.getLogger("gpudss").setLevel(logging.ERROR)
    run, counts = analysis(options.method, options.design), simulated(options.sites, options.samples)
    run(counts)
    tally, modules = machine.counts.copy(), collections.Counter(machine.sources.values())
    print(f"{'kernel':44}{'modules':>8}{'launches':>9}{'bytes a site':>13}")
    for name, own in sorted(machine.by_kernel.items(), key=lambda item: -item[1]["traffic"]):
        print(f"{name[:43]:44}{modules[name]:8}{own['launches']:9}{own['traffic'] / options.sites:13,.0f}")
    print(f"{'all':44}{modules.total():8}{tally['launches']:9}{tally['traffic'] / options.sites:13,.0f}")
    print(", ".join(f"{name} {tally[name]:,}" for name in ("waits", "copies up", "copies down", "pinned allocations")))
    print(
        ", ".join(
            f"{name} {tally[name] / options.sites:.1f} a site" for name in ("bytes up", "bytes down", "pageable bytes")
        )
    )
    if options.larger:
        sizes = options.sites, options.larger
        small, large = (
            min(serial_seconds(machine, lambda data=data: run(data)) for _ in range(3))
            for data in (counts, simulated(options.larger, options.samples))
        )
        scaled = large + max(large - small, 0) * (GENOME_SITES - sizes[1]) / (sizes[1] - sizes[0])
        print(f"serial host seconds: {small:.3f} at {sizes[0]:,} sites and {large:.3f} at {sizes[1]:,}")
        print(f"scaled to {GENOME_SITES:,} sites: {scaled:.2f}")
    return 0
