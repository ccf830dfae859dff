"""The command. It needs only the standard library, and runs each step as a process with a time limit."""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.gpu import offline

_CHECKS_SHARE = 0.5  # of the time, at most; the timings get the rest
_SETTINGS = {"PYTHONUNBUFFERED": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
_ASK_FOR_A_GPU = "from gpudss.backend.devices import cuda_problem; print(cuda_problem() or 'GPU 0 works')"


class Steps:
    """Runs Python in `home`. Output goes to the screen and to a log in `out` as it comes."""

    def __init__(self, home: Path, out: Path, environment: dict[str, str]) -> None:
        self._home, self._out, self._environment = home, out, os.environ | environment | _SETTINGS
        self.verdicts: dict[str, str] = {}

    def run(self, name: str, log: str, words: list[str], deadline: float, *, live: bool = True) -> str:
        """The step's output. Without `live` it is written at the end, so steps that run together do not mix."""
        output: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        lines = []
        with subprocess.Popen([sys.executable, *words], cwd=self._home, env=self._environment, **output) as process:
            (alarm := threading.Timer(deadline - time.monotonic(), process.kill)).start()
            try:
                for line in process.stdout or ():
                    lines.append(line)
                    if live:
                        self.write(log, line)
            finally:
                alarm.cancel()
        if not live:
            self.write(log, f"\n== {name}\n{''.join(lines)}")
        late = time.monotonic() >= deadline
        self.verdicts[name] = "ok" if not process.returncode else "OUT OF TIME" if late else "FAILED"
        return "".join(lines)

    def write(self, log: str, text: str) -> None:
        print(text, end="", flush=True)
        with (self._out / log).open("a") as file:
            file.write(text)


def gpu_test_files(home: Path) -> list[str]:
    """Those with tests for a GPU. Collecting the others would need every optional library."""
    uses_gpu = re.compile(r"mark\.gpu\b|def test_\w+\([^)]*\bbackend\b")
    return sorted(
        path.relative_to(home).as_posix()
        for path in home.glob("tests/**/test_*.py")
        if uses_gpu.search(path.read_text())
    )


def check(steps: Steps, files: list[str], has_gpu: bool, processes: int, deadline: float) -> None:
    """The doctor and the tests. Most of their time is compiling, on one core each, which fills the timings' caches."""
    pytest = ["-m", "pytest", "--tb=short", "-p", "no:cacheprovider", "-m", "gpu", *["--require-gpu"] * has_gpu]
    listing = steps.run("finding tests", "start.log", [*pytest, "--collect-only", "-q", *files], deadline, live=False)
    tests = re.findall(r"^tests/[\w/]+\.py::.*", listing, re.MULTILINE)
    checks = [("doctor", "doctor.log", ["-m", "gpudss", "doctor"])]
    shares = min(processes, len(tests))
    checks += [(f"tests {k + 1} of {shares}", "tests.log", [*pytest, "-v", *tests[k::shares]]) for k in range(shares)]
    with ThreadPoolExecutor(1 if processes == 1 else len(checks)) as pool:
        for running in [pool.submit(steps.run, name, log, words, deadline, live=False) for name, log, words in checks]:
            running.result()


def run(options: argparse.Namespace) -> int:
    began, out = time.monotonic(), options.out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        sys.exit(f"error: {out} is not an empty folder. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        home, environment = offline.CHECKOUT, {}
        if options.wheels:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpudss-")))
            offline.install(options.wheels, home)
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(home), os.environ.get("PYTHONPATH")]))
        steps, checks_end = Steps(home, out, environment), began + _CHECKS_SHARE * options.seconds
        answer = steps.run("start", "start.log", ["-W", "ignore", "-c", _ASK_FOR_A_GPU], checks_end)
        if steps.verdicts["start"] != "ok":
            sys.exit("error: gpudss did not start. Install it, or give --wheels.")
        has_gpu = "GPU 0 works" in answer.splitlines()
        if options.require_gpu and not has_gpu:
            sys.exit("error: There is no usable GPU, and --require-gpu was given.")

        check(steps, gpu_test_files(home), has_gpu, options.processes, checks_end)
        scale = options.scale or (1.0 if has_gpu else 0.002)
        timings = ["-m", "benchmarks.gpu.timings", str(out / "timings.jsonl"), str(scale)]
        steps.run("timings", "timings.log", timings, began + options.seconds)
    lines = [f"{name}: {verdict}" for name, verdict in sorted(steps.verdicts.items())]
    lines += [] if has_gpu else ["There is no usable GPU: its tests were skipped, and only the CPU was timed."]
    steps.write("summary.txt", "\n".join(["", *lines, ""]))
    return int(set(steps.verdicts.values()) != {"ok"})


def gather(options: argparse.Namespace) -> int:
    wheels = offline.gather(options.wheels, options.python, options.machine)
    print(f"{len(wheels)} wheels, {sum(wheel.stat().st_size for wheel in wheels) / 2**20:.0f} MiB, in {options.wheels}")
    return 0


def count(options: argparse.Namespace) -> int:
    from benchmarks.gpu.count import count

    return count(options)


def _positive(text: str) -> float:
    if not 0 < (value := float(text)) < float("inf"):
        raise argparse.ArgumentTypeError("give a number above 0")
    return value


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu")
    verbs = parser.add_subparsers(required=True)
    verb = verbs.add_parser("run", help="Run the GPU tests, the doctor and the timings.")
    verb.add_argument("--out", type=Path, required=True, help="A new or empty folder for the results.")
    verb.add_argument("--wheels", type=Path, help="Run from these wheels and the checkout, with gpudss not installed.")
    verb.add_argument("--require-gpu", action="store_true", help="Stop at once if there is no usable GPU.")
    verb.add_argument("--seconds", type=_positive, default=560, help="Stop whatever still runs by then (560).")
    verb.add_argument("--scale", type=_positive, help="The share of the full number of sites (1; 0.002 with no GPU).")
    verb.add_argument(
        "--processes", type=int, choices=range(1, 17), metavar="N", default=min(max((os.cpu_count() or 1) // 2, 1), 8),
        help="How many share the tests (half the cores, up to 8). Give 1 for a GPU that takes one process at a time.",
    )  # fmt: skip
    verb.set_defaults(act=run)
    verb = verbs.add_parser("gather", help="Download the wheels that an offline Linux machine needs.")
    verb.add_argument("--wheels", type=Path, default=Path(".wheels"), help="The folder for them (.wheels).")
    verb.add_argument("--python", default="3.12", help="That machine's Python (3.12).")
    verb.add_argument("--machine", default="x86_64", help="Its processor (x86_64).")
    verb.set_defaults(act=gather)
    verb = verbs.add_parser("count", help="Count an analysis's traffic, launches and modules on the mock card.")
    verb.add_argument("--sites", type=int, default=200_000, help="How many are simulated (200,000).")
    verb.add_argument("--samples", type=int, default=6, help="In two equal groups (6).")
    verb.add_argument("--method", default="calibrated", help="calibrated or dss.")
    verb.add_argument("--design", help="A formula over group and age, in place of two groups.")
    verb.add_argument(
        "--larger", type=int, metavar="SITES", help="Also time the host at both sizes, and scale that up."
    )
    verb.set_defaults(act=count)
    options = parser.parse_args(arguments)
    return options.act(options)


if __name__ == "__main__":
    sys.exit(main())
