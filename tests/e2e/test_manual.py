"""The commands of the README and the tutorial run, and the manual's links lead somewhere."""

import re
from pathlib import Path

import pandas as pd
import pytest

from gpudss.simulation.truth import region_recovery
from tests.support.manual import ROOT, blocks, shell
from tests.support.runs import command

PAGES = [ROOT / "README.md", ROOT / "packaging" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.slow
def test_the_readme(tmp_path, monkeypatch):
    lines = [line.removeprefix("uv run ") for block in blocks("README.md", "sh") for line in block.splitlines()]
    demo, *others = (line for line in lines if line.startswith("gpudss "))
    assert "of the true regions" in shell(demo, tmp_path)
    monkeypatch.chdir(data := tmp_path / "gpudss-demo" / "data")
    shell("\n".join(others), data)
    assert (data / "results" / "report.html").exists()
    exec("\n".join(blocks("README.md", "python")), scope := {})
    assert len(scope["regions"]) == len(pd.read_csv(data / "results" / "dmrs.tsv", sep="\t")) > 10


@pytest.mark.slow
def test_the_tutorial(tmp_path, monkeypatch):
    shell("\n".join(blocks("docs/tutorial.md", "sh")), tmp_path)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("docs/tutorial.md", "python")), {})
    truth = pd.read_csv("data/truth.tsv", sep="\t")
    for folder in ("groups", "adjusted", "strict", "published", "from-python"):
        found, _ = region_recovery(truth, pd.read_csv(f"{folder}/dmrs.tsv", sep="\t"))
        assert found > 0.5, folder
    assert Path("from-python/sites.tsv").read_bytes() == Path("adjusted/sites.tsv").read_bytes()
    assert all(Path(name).exists() for name in ("best.png", "best.pdf", "others/age/sites.tsv", "tiles/regions.tsv"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("verb", ["run", "import", "convert", "regions", "sheet", "report", "plot"])
def test_every_option_is_in_the_manual(verb, capsys):
    assert command(verb, "--help") == 0
    manual = "".join(page.read_text() for page in PAGES)
    options = set(re.findall(r"--[a-z][a-z\d-]+", capsys.readouterr().out)) - {"--help"}
    assert options and not [option for option in options if option not in manual]
