"""The convert and import commands."""

import gzip
from pathlib import Path

import pytest
from click.testing import CliRunner

from gpudss.cli.options import for_click
from gpudss.cli.reading import convert, import_counts
from gpudss.errors import InputError
from gpudss.io.read import read_counts
from tests.support.count_files import expected, random_sites, rows_of, text_of, write
from tests.support.runs import command

SITES = random_sites(1, 80, contexts=("CG", "CHH"))


def run(command, *arguments):
    result = CliRunner().invoke(for_click(command), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("name", ["out.tsv", "new/out.tsv.gz"])
def test_convert_writes_what_was_read(tmp_path, name):
    source = write(tmp_path, "cgmap", SITES[::-1])
    run(convert, source, "--out", tmp_path / name, "--context", "CHH", "--chromosomes", "chr10,chr1", "--min-depth", 5)
    kept = [site for site in SITES if site.context == "CHH" and site.chr != "chr2" and site.n >= 5]
    data = (tmp_path / name).read_bytes()
    assert (gzip.decompress(data) if name.endswith(".gz") else data).decode() == text_of("dss", kept)


def test_convert_with_no_site_writes_the_header(tmp_path):
    run(convert, write(tmp_path, "cgmap", SITES), "--out", tmp_path / "out.tsv", "--context", "CHG")
    assert (tmp_path / "out.tsv").read_text() == "chr\tpos\tN\tX\n"


def test_convert_never_loses_a_file(tmp_path):
    source, earlier = write(tmp_path, "cgmap", SITES), write(tmp_path, "dss", SITES)
    with pytest.raises(InputError, match="is the file to read"):
        run(convert, source, "--out", source)
    with pytest.raises(InputError, match="--format"):
        run(convert, source, "--out", earlier, "--format", "modkit")
    assert (source.read_text(), earlier.read_text()) == (text_of("cgmap", SITES), text_of("dss", SITES))


def test_import_keeps_counts_and_covariates(tmp_path):
    write(tmp_path, "bismark_cov", SITES, "a.cov")
    write(tmp_path, "dss", SITES[5:], "b.tsv")
    sheet, store = tmp_path / "samples.csv", tmp_path / "counts.zarr"
    sheet.write_text("sample,path,group\na,a.cov,x\nb,b.tsv,y\nc,absent.cov,y\n")
    assert "80 sites in 2 samples" in run(import_counts, sheet, "--out", store, "--samples", "b,a")
    with pytest.raises(InputError, match="No site passed"):
        run(import_counts, sheet, "--out", store, "--samples", "a", "--min-depth", 999)
    with pytest.raises(InputError, match="not a gpudss store"):  # before the absent file is looked for
        run(import_counts, sheet, "--out", tmp_path / "a.cov")
    counts = read_counts(store)
    assert (rows_of(counts, 0), rows_of(counts, 1)) == (expected(SITES[5:]), expected(SITES))
    assert counts.covariates["group"].values == ("y", "x")
    assert [entry["format"] for entry in counts.provenance["inputs"]] == ["dss", "bismark_cov"]


def test_convert_writes_through_a_link_and_to_a_redirected_stream(tmp_path):
    source, target, link = tmp_path / "a.cov", tmp_path / "target.tsv", tmp_path / "link.tsv"
    source.write_text("chr1\t5\t5\t25\t1\t3\n")
    table = "chr\tpos\tN\tX\nchr1\t5\t4\t1\n"
    target.write_text("old")
    link.symlink_to(target)
    assert command("convert", source, "--out", link) == 0
    assert link.is_symlink() and target.read_text() == table
    with target.open("a") as stream:
        assert command("convert", source, "--out", f"/dev/fd/{stream.fileno()}") == 0
    assert target.read_text() == 2 * table


def test_convert_takes_one_sample_of_an_r_object(tmp_path):
    source = Path(__file__).parents[1] / "fixtures" / "bsseq" / "plain.rds"
    counts = read_counts(source)
    with pytest.raises(InputError, match="Choose one with --samples"):
        run(convert, source, "--out", tmp_path / "out.tsv")
    run(convert, source, "--out", tmp_path / "out.tsv", "--samples", counts.samples[1])
    assert rows_of(read_counts([tmp_path / "out.tsv"])) == rows_of(counts, 1)
