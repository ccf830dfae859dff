"""Count files in every format, written from known sites as each tool's documentation describes its output."""

# mypy: allow-untyped-defs

import gzip
import random
import struct
import zlib
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gpudss.data.sites import natural_order


class Site(NamedTuple):
    chr: str
    pos: int  # the 1-based cytosine
    x: int
    n: int
    strand: str = "+"
    context: str = "CG"


def random_sites(seed, count, chromosomes=("chr1", "chr2", "chr10"), contexts=("CG",), deepest=45):
    """Sites in natural order, none next to another."""
    rng = np.random.default_rng(seed)
    pos, n = 2 + np.cumsum(rng.integers(4, 200, count)), rng.integers(1, deepest + 1, count)
    columns = (
        np.array(chromosomes)[np.sort(rng.integers(len(chromosomes), size=count))],
        pos,
        rng.binomial(n, rng.beta(0.6, 0.6, count)),
        n,
        rng.choice(["+", "-"], count),
        rng.choice(contexts, count),
    )
    return list(map(Site, *(column.tolist() for column in columns)))


_BASES = {"CG": "CGA", "CHG": "CAG", "CHH": "CTT"}


def _coverage(start, end, percent="{:.15g}"):
    return lambda s: [s.chr, s.pos + start, s.pos + end, percent.format(100 * s.x / s.n), s.x, s.n - s.x]


def _methyldackel(end):
    return lambda s: [s.chr, s.pos - 1, s.pos + end, 100 * s.x // s.n, s.x, s.n - s.x]


def _report(shift):
    return lambda s: [s.chr, s.pos + shift, s.strand, s.x, s.n - s.x, s.context, _BASES[s.context]]


def _bed(s, name, *rest):
    return [s.chr, s.pos - 1, s.pos, name, min(s.n, 1000), s.strand, s.pos - 1, s.pos, "255,0,0", *rest]


def _modkit(separator):
    def rows(s):
        h = (s.n - s.x) // 3
        counts = [[s.n, f"{100 * a / s.n:.2f}", a, s.n - s.x - h, b, 0, 1, 0, 2] for a, b in ((h, s.x), (s.x, h))]
        both = (_bed(s, code, separator.join(map(str, row))) for code, row in zip("hm", counts, strict=True))
        return ["\n".join("\t".join(map(str, row)) for row in both)]

    return rows


def _five_bases(s):
    bases = "AT" + _BASES[s.context]
    return bases if s.strand == "+" else bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


def _share(s, digits=3):
    return f"{s.x / s.n:.{digits}f}"


def _base(s):
    return "C" if s.strand == "+" else "G"


def _methylkit(s):
    percents = (f"{100 * reads / s.n:6.2f}" for reads in (s.x, s.n - s.x))
    return [f"{s.chr}.{s.pos}", s.chr, s.pos, "F" if s.strand == "+" else "R", s.n, *percents]


def _nanopolish(s):
    group = 1 + s.pos % 3
    return [s.chr, s.pos - 1, s.pos - 3 + 2 * group, group, s.n * group, s.x * group, _share(s), "AATTA" + "CG" * group]


def _moabs(s):
    sides = ["+", s.n, s.x, "-", 0, 0]
    return [s.chr, s.pos - 1, s.pos + 1, _share(s), s.n, s.x, "B" if s.strand == "+" else "-", "G", *sides]


def haplotypes_of(s):
    """Reads of both haplotypes, of the first and of the second. One read in three has no phase."""
    return [(s.x, s.n), (s.x // 3, s.x // 3 + (s.n - s.x) // 2), (s.x // 2, s.x // 2 + (s.n - s.x) // 3)]


def _methbat(s):
    rows = (
        [s.chr, s.pos - 1, s.pos, "m", 1000 * x // n, ".", f"{100 * x / n:.1f}", kind, n, x, n - x, 0, 0, 0.9, 0.05]
        for kind, (x, n) in zip(("Total", "hap1", "hap2"), haplotypes_of(s), strict=True)
        if n
    )
    return ["\n".join("\t".join(map(str, row)) for row in rows)]


def _deepmod2(s):
    return ["True", *(field for x, n in haplotypes_of(s) for field in (n, x, n - x, f"{x / max(n, 1):.4f}"))]


def _rastair(s):
    return [s.chr, s.pos - 1, s.pos, ".", _share(s, 2), s.strand, s.n - s.x, s.x, 9, 0, s.n + 9, "C/C", 99, 60, "REF"]


def _nano(s):
    h = (s.n - s.x) // 3
    return [s.chr, s.pos - 1, s.strand, "CpG", f"{(s.x + h) / s.n:g}", s.n, f"{h / s.n:g}", f"{s.x / s.n:g}"]


class Writer(NamedTuple):
    format: str
    file_name: str
    row: object
    header: str = ""
    has_context: bool = False


_TRACK = 'track type="bedGraph" description="out/s1 CpG {}methylation levels"'
_MODKIT_HEADER = (
    "#chrom chromStart chromEnd name score strand thickStart thickEnd color valid_coverage percent_modified "
    "count_modified count_canonical count_other_mod count_delete count_fail count_diff count_nocall"
)
_BSMAP_HEADER = "chr pos strand context ratio eff_CT_count C_count CT_count rev_G_count rev_GA_count CI_lower CI_upper"
_PACBIO_HEADER = "##pileup-mode=count\n#chrom begin end mod_score type cov mod_count unmod_count avg_mod avg_unmod"
_NANOPOLISH_HEADER = (
    "chromosome start end num_motifs_in_group called_sites called_sites_methylated methylated_frequency group_sequence"
)

_METHBAT_HEADER = (
    "##methbat_version=1.0.0\n#chrom start end name score strand mod_score type cov mod_count unmod_count "
    "inferred_unmod_count diff_base_count avg_mod_score avg_unmod_score"
)
_DEEPMOD_HEADER = "#chromosome position_before position {}ref_cpg" + "".join(
    f" coverage{p} mod_coverage{p} unmod_coverage{p} mod_fraction{p}" for p in ("", "_phase1", "_phase2")
)
_RASTAIR_HEADER = (
    "#chr start end name beta_est strand unmod mod no_snp snp coverage genotype gt_p_score gt_conf_score cpg"
)
_MOABS_HEADER = "#chrom start end ratio totalC methC strand next Plus totalC methC Minus totalC methC"

# fmt: off
WRITERS = {
    "bismark_cov": Writer("bismark_cov", "s.bismark.cov", _coverage(0, 0)),
    "bismark_zero_cov": Writer("bismark_zero_cov", "s.bismark.zero.cov", _coverage(-1, 0)),
    "bismark_merged": Writer("bismark_merged_cpg", "s.merged_CpG_evidence.cov", _coverage(0, 1, "{:.6f}")),
    "bismark_merged_zero": Writer("bismark_merged_cpg", "s.merged_CpG_evidence.cov", _coverage(-1, 1, "{:.6f}")),
    "bismark_report": Writer("bismark_cytosine_report", "s.CX_report.txt", _report(0), has_context=True),
    "bismark_zero_report": Writer("bismark_zero_report", "s.zero_based.txt", _report(-1), has_context=True),
    "methyldackel": Writer("methyldackel_bedgraph", "s.txt", _methyldackel(0), _TRACK.format("")),
    "methyldackel_merged": Writer("methyldackel_merged", "s.txt", _methyldackel(1), _TRACK.format("merged ")),
    "methylkit": Writer("methylkit", "s.txt", _methylkit, "chrBase chr base strand coverage freqC freqT"),
    "modkit": Writer("modkit", "s.bed", _modkit("\t")),
    "modkit_header": Writer("modkit", "s.bed", _modkit("\t"), _MODKIT_HEADER),
    "modkit_mixed": Writer("modkit", "s.bed", _modkit(" ")),
    "modbam2bed": Writer("modbam2bed", "s.bed", lambda s: _bed(s, "5mC", s.n + 2, _share(s), s.n - s.x, s.x, 2)),
    "encode": Writer("encode_bedmethyl", "s.bed", lambda s: _bed(s, "my sample", s.n, round(100 * s.x / s.n))),
    "encode_gembs": Writer(
        "encode_bedmethyl", "s.bed", lambda s: _bed(s, '"s1"', s.n, 100 * s.x // s.n, s.context, "CG", 30),
        'track name="s1" visibility=2', has_context=True),
    "pacbio_model": Writer(
        "pb_cpg_tools", "s.bed", lambda s: [s.chr, s.pos - 1, s.pos, 63.1, "Total", s.n, s.x, s.n - s.x, 57.1]),
    "pacbio_count": Writer(
        "pb_cpg_tools", "s.bed", lambda s: [s.chr, s.pos - 1, s.pos, 63.1, "hap1", s.n, s.x, s.n - s.x, 0.9, 0.1],
        _PACBIO_HEADER),
    "allc": Writer("allc", "s.tsv", lambda s: [s.chr, s.pos, s.strand, _BASES[s.context], s.x, s.n, 1],
                   has_context=True),
    "allc_header": Writer("dss", "s.tsv", lambda s: [s.chr, s.pos, s.strand, _BASES[s.context], s.x, s.n, 1],
                          "chr pos strand mc_class mc_count total methylated", has_context=True),
    "cgmap": Writer("cgmap", "s.CGmap", lambda s: [s.chr, _base(s), s.pos, s.context, "CA", _share(s, 2), s.x, s.n],
                    has_context=True),
    "bsmap": Writer(
        "bsmap_methratio", "s.txt",
        lambda s: [s.chr, s.pos, s.strand, s.context, _share(s), f"{s.n}.00", s.x, s.n, "NA", "NA", 0.1, 0.9],
        _BSMAP_HEADER, has_context=True),
    "bsmap_2012": Writer(
        "bsmap_methratio", "s.txt", lambda s: [s.chr, s.pos, s.strand, _five_bases(s), _share(s), s.n, s.x, 0.1, 0.9],
        "chr pos strand context ratio total_C methy_C CI_lower CI_upper", has_context=True),
    "biscuit": Writer("biscuit", "s.bed", lambda s: [s.chr, s.pos - 1, s.pos, _share(s), s.n]),
    "biscuit_mergecg": Writer(
        "biscuit", "s.bed", lambda s: [s.chr, s.pos - 1, s.pos + 1, _share(s), s.n, f"C:{_share(s)}:{s.n},G:.:0"]),
    "biscuit_contexts": Writer(
        "biscuit", "s.bed", lambda s: [s.chr, s.pos - 1, s.pos, _base(s), s.context, "CA", "TTCAG", _share(s), s.n],
        has_context=True),
    "dnmtools": Writer(
        "dnmtools", "s.counts",
        lambda s: [s.chr, s.pos - 1, s.strand, {"CG": "CpG", "CHG": "CXG"}.get(s.context, "CHH"), _share(s, 6), s.n],
        "#DNMTOOLS 1.4.2\n#chr1 248956422\n#", has_context=True),
    "dnmtools_nano": Writer("dnmtools", "s.counts", _nano),
    "dnmtools_table": Writer("dnmtools_table", "s.txt", lambda s: [f"{s.chr}:{s.pos - 1}:+:CpG", s.n, s.x], "s"),
    "united": Writer("united", "s.tsv", lambda s: [s.chr, s.pos, s.pos, s.strand, s.n, s.x, s.n - s.x],
                     "chr start end strand coverage1 numCs1 numTs1"),
    "biscuit_mergecg_counts": Writer("biscuit", "s.bed", lambda s: [*_methyldackel(1)(s), "C:0.500:2,G:.:0"]),
    "modbam2bed_others": Writer(
        "modbam2bed", "s.bed",
        lambda s: _bed(s, "5mC", s.n + 3, _share(s), (s.n - s.x + 1) // 2, s.x, 2, 1, (s.n - s.x) // 2)),
    "methylkit_fractions": Writer(
        "methylkit", "s.txt", lambda s: [*_methylkit(s)[:5], _share(s, 6), f"{1 - s.x / s.n:f}"],
        "chrBase chr base strand coverage freqC freqT"),
    "home": Writer("home", "s.txt", lambda s: [s.chr, s.pos, s.strand, s.context, s.x, s.n], has_context=True),
    "wgbs_tools": Writer("wgbs_tools", "s.bed", lambda s: [s.chr, s.pos - 1, s.pos + 1, s.x, s.n]),
    "moabs": Writer("moabs", "s.G.bed", _moabs, _MOABS_HEADER),
    "moabs_bases": Writer(
        "moabs", "s.bed", lambda s: [*_moabs(s), _five_bases(s)], f"{_MOABS_HEADER} localSeq", has_context=True),
    "rastair": Writer("rastair", "s.bed", _rastair, _RASTAIR_HEADER),
    "methbat": Writer("methbat", "s.5mC.bed", _methbat, _METHBAT_HEADER),
    "deepmod2": Writer("deepmod2", "s.per_site", lambda s: [s.chr, s.pos - 1, s.pos, s.strand, *_deepmod2(s)],
                       _DEEPMOD_HEADER.format("strand ")),
    "deepmod2_aggregated": Writer("deepmod2", "s.aggregated", lambda s: [s.chr, s.pos - 1, s.pos + 1, *_deepmod2(s)],
                                  _DEEPMOD_HEADER.format("")),
    "nanopolish": Writer("nanopolish_frequency", "s.tsv", _nanopolish, _NANOPOLISH_HEADER),
    "dss": Writer("dss", "s.tsv", lambda s: [s.chr, s.pos, s.n, s.x], "chr pos N X"),
    "dss_renamed": Writer("dss", "s.tsv", lambda s: [s.x, s.pos, s.n - s.x, s.chr], "Meth Position Unmeth Chromosome"),
}
# fmt: on


def text_of(kind, sites):
    writer = WRITERS[kind]
    header = writer.header if writer.header.startswith(("track", "#DNM")) else writer.header.replace(" ", "\t")
    rows = ("\t".join(map(str, writer.row(site))) for site in sites)
    return "".join(f"{line}\n" for line in [*header.splitlines(), *rows])


def bgzip(data, block=30_000):
    """BGZF as the SAM specification gives it: gzip members that record their size, then an empty one."""
    members = []
    for piece in [*(data[start : start + block] for start in range(0, len(data), block)), b""]:
        packed = zlib.compress(piece, wbits=-15)
        header = bytes.fromhex("1f8b08040000000000ff060042430200") + struct.pack("<H", len(packed) + 25)
        members.append(header + packed + struct.pack("<II", zlib.crc32(piece), len(piece)))
    return b"".join(members)


PACKERS = {"plain": bytes, "gzip": lambda data: gzip.compress(data, 1), "bgzip": bgzip}


def write(folder, kind, sites, name=None, packing="plain"):
    path = folder / (name or WRITERS[kind].file_name)
    path.write_bytes(PACKERS[packing](text_of(kind, sites).encode()))
    return path


def rows_of(counts, sample=0):
    """One sample's (chr, pos, X, N) at the sites where it has reads."""
    names = np.array(counts.sites.chromosomes, object)[counts.sites.chromosome_numbers(0, len(counts))]
    columns = names, counts.sites.pos, counts.methylated[:, sample], counts.total[:, sample]
    return [row for row in zip(*(column.tolist() for column in columns), strict=True) if row[3]]


def expected(sites):
    return [site[:4] for site in sites]


def resampled(sites, seed, share=0.9):
    """Another sample at most of the same sites."""
    rng = random.Random(seed)
    return [s._replace(n=(n := rng.randint(1, 40)), x=rng.randint(0, n)) for s in sites if rng.random() < share]


def summed(sites):
    sites = list(sites)
    sums = defaultdict(lambda: np.zeros(2, int))
    for site in sites:
        sums[site.chr, site.pos] += site.x, site.n
    rank = {name: number for number, name in enumerate(natural_order({site.chr for site in sites}))}
    return [(*place, *sums[place]) for place in sorted(sums, key=lambda place: (rank[place[0]], place[1]))]


def modkit_text(*rows):
    line = "chr1\t{0}\t{1}\t{2}\t9\t{3}\t{0}\t{1}\t255,0,0\t9\t{5:.2f}\t{4}\t0\t0\t0\t0\t0\t0\n"
    return "".join(line.format(pos - 1, pos, code, strand, x, x / 0.09) for pos, code, strand, x in rows)
