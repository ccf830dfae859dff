import numpy as np
import pandas as pd
import pytest

import gpudss
from gpudss.errors import InputError, MissingExtraError
from gpudss.report import annotation
from tests.support.genes import MODELS, write
from tests.support.runs import command, saved, two_groups

# PLUS is 10,001-15,000 and starts at 10,001: its promoter is 8,001-10,501 and its intron 11,001-14,000.
# MINUS is 35,001-40,000 and starts at 40,000: its promoter is 39,500-42,000 and its intron 36,001-39,000.
BY_HAND = [
    (7900, 8000, "PLUS", -2001, "intergenic"),
    (7900, 8001, "PLUS", -2000, "promoter"),
    (9900, 10000, "PLUS", -1, "promoter"),
    (9900, 10001, "PLUS", 0, "promoter"),
    (10002, 10100, "PLUS", 1, "promoter"),
    (10501, 10600, "PLUS", 500, "promoter"),
    (10502, 10600, "PLUS", 501, "exon"),
    (11000, 11100, "PLUS", 999, "exon"),
    (11001, 14000, "PLUS", 1000, "intron"),
    (13900, 14001, "PLUS", 3899, "exon"),
    (15000, 15100, "PLUS", 4999, "exon"),
    (15001, 15100, "PLUS", 5000, "intergenic"),
    (25000, 25000, "PLUS", 14999, "intergenic"),
    (25001, 25001, "MINUS", 14999, "intergenic"),
    (34900, 35000, "MINUS", 5000, "intergenic"),
    (34900, 35001, "MINUS", 4999, "exon"),
    (36001, 39000, "MINUS", 1000, "intron"),
    (39400, 39499, "MINUS", 501, "exon"),
    (39400, 39500, "MINUS", 500, "promoter"),
    (39900, 39999, "MINUS", 1, "promoter"),
    (40000, 40100, "MINUS", 0, "promoter"),
    (40001, 40100, "MINUS", -1, "promoter"),
    (42000, 42100, "MINUS", -2000, "promoter"),
    (42001, 42100, "MINUS", -2001, "intergenic"),
]


def regions(*rows):
    return pd.DataFrame(rows, columns=["chr", "start", "end"])


@pytest.mark.parametrize("kind", MODELS)
def test_answers_worked_by_hand_on_both_strands(tmp_path, kind):
    rows = [BY_HAND[k] for k in np.random.default_rng(0).permutation(len(BY_HAND))]
    found = gpudss.annotate(regions(*(("chr1", *row[:2]) for row in rows)), write(tmp_path, kind))
    assert list(found[["start", "end", "gene", "distance", "feature"]].itertuples(index=False)) == rows
    assert set(zip(found["gene"], found["gene_strand"], strict=True)) == {("PLUS", "+"), ("MINUS", "-")}


def test_the_nearest_start_is_that_of_a_literal_search(tmp_path):
    random = np.random.default_rng(1)
    first = random.choice(np.arange(100, 400), 60, replace=False)  # dense, so that neighbours and ties are common
    genes = [(f"c{k % 3}", at, "+-"[k % 2]) for k, at in enumerate(first)]
    (path := tmp_path / "genes.bed").write_text(
        "".join(
            f"{name}\t{at - (1 if strand == '+' else 50)}\t{at + 50 * (strand == '+')}\tg{k}\t0\t{strand}\n"
            for k, (name, at, strand) in enumerate(genes)
        )
    )
    starts = random.integers(1, 500, 600)
    table = regions(*((f"c{k % 3}", start, start + k % 7) for k, start in enumerate(starts)))
    for row in gpudss.annotate(table, path).itertuples():
        away = {f"g{k}": max(row.start - at, at - row.end, 0) for k, (c, at, _) in enumerate(genes) if c == row.chr}
        assert abs(row.distance) == away[row.gene] == min(away.values())


def test_the_feature_may_belong_to_another_gene_and_none_is_taken_from_another_chromosome(tmp_path, caplog):
    (path := tmp_path / "genes.bed").write_text("chr1\t0\t90000\tLONG\t0\t+\nchr1\t60000\t61000\tSHORT\t0\t+\n")
    found = gpudss.annotate(regions(("chr1", 50000, 50001), ("chr2", 1, 100)), path)
    columns = ["gene", "distance", "feature", "feature_gene"]
    assert found.loc[0, columns].tolist() == ["SHORT", -10000, "gene body", "LONG"]
    assert found.loc[1, columns].dropna().tolist() == ["intergenic"]
    assert "no genes on the chromosomes of 1 of the regions" in caplog.text


def test_unusable_regions_and_a_missing_extra_are_refused(tmp_path, monkeypatch):
    genes = write(tmp_path, "bed")
    with pytest.raises(InputError, match="no start after its end"):
        gpudss.annotate(regions(("chr1", 9, 5)), genes)
    with pytest.raises(InputError, match="like 'chr1' here but like '1'"):
        gpudss.annotate(regions(("1", 5, 9)), genes)
    monkeypatch.setattr(annotation, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"\[annotate\]"):
        gpudss.annotate(regions(("chr1", 5, 9)), genes)


SAME, APART, ONE_GROUP = ((15, 30), (15, 30)), ((30, 30), (0, 30)), ((15, 30), (0, 0))
SITES = (
    {("chr1", pos): SAME for pos in (1, 1001, 2002)}
    | {("chr1", 2900): ONE_GROUP}
    | {("chr1", pos): APART for pos in range(40101, 40202, 20)}
    | {("chr2", 7): SAME}
)


@pytest.mark.parametrize("method", ["dss", "calibrated"])
def test_a_run_gets_its_table_and_its_background(tmp_path, method, capsys):
    folder = saved(two_groups(SITES), tmp_path / "run", method=method, span=0, sites_format="none")
    (genes := tmp_path / "genes.bed").write_text(MODELS["bed"].replace("MINUS", "=1+1"))
    assert command("annotate", folder, genes) == 0
    assert capsys.readouterr().out.split() == [str(folder / "dmrs.annotated.tsv"), str(folder / "background.bed")]
    plain, annotated = (pd.read_csv(folder / name, sep="\t") for name in ("dmrs.tsv", "dmrs.annotated.tsv"))
    pd.testing.assert_frame_equal(annotated[plain.columns], plain, check_dtype=False)
    columns = ["start", "end", "gene", "gene_strand", "distance", "feature"]
    assert annotated[columns].values.tolist() == [[40101, 40201, "'=1+1", "-", -101, "promoter"]]
    # 1 and 1,001 are 1,000 bp apart and 2,002 is 1,001 further; 2,900 could not be tested.
    assert (
        folder / "background.bed"
    ).read_text() == "chr1\t0\t1001\nchr1\t2001\t2002\nchr1\t40100\t40201\nchr2\t6\t7\n"


def test_the_background_of_given_regions_is_the_tested_ones(tmp_path):
    given = regions(("chr1", 1, 500), ("chr1", 400, 1100), ("chr1", 1900, 2100), ("chr1", 2800, 2950), ("chr2", 50, 90))
    folder = saved(two_groups(SITES), tmp_path / "run", regions=given)
    table, background = gpudss.write_annotation(folder, write(tmp_path, "gtf"))
    assert background.read_text() == "chr1\t0\t1100\nchr1\t1899\t2100\n"
    assert (
        table.read_text()
        .splitlines()[0]
        .endswith("gene\tgene_id\tgene_strand\tdistance\tfeature\tfeature_gene\tcovered_genes")
    )
    assert len(table.read_text().splitlines()) == 1


def test_a_block_lists_the_genes_that_it_covers(tmp_path):
    table = regions(("chr1", 1, 1_800_000), ("chr1", 14_000, 35_001), ("chr1", 9000, 9100), ("chr1", 50_000, 90_000))
    found = gpudss.annotate(table, genes := write(tmp_path, "gtf"))[["feature", "feature_gene", "covered_genes"]]
    both = ["block", "", "PLUS,MINUS"]
    assert found.fillna("").values.tolist() == [both, both, ["promoter", "PLUS", ""], ["block", "", ""]]
    found = gpudss.annotate(table.assign(kind=["block", "focal", "block", "focal"]), genes)
    assert found["feature"].tolist() == ["block", "exon", "block", "intergenic"]
