"""The formats of count files, as data."""

import re
from dataclasses import dataclass

from gpudss.errors import InputError
from gpudss.io.fields import NUMBER, plain_name

_NUMBER = NUMBER.pattern
_SHARE = rf"{_NUMBER}%?|\.|na|nan|"
_CONTEXT = "CG|CpG|CHG|CHH"

# What a column can be, with the pattern that its fields have. A kind is `role` or `role:variety`.
KINDS = {
    "chr": ".+",
    "pos": _NUMBER,
    "end": _NUMBER,
    "methylated": _NUMBER,
    "unmethylated": _NUMBER,
    "total": _NUMBER,
    # The methylated share. It is read only where there is no methylated count; otherwise it checks the counts.
    "percent": _SHARE,
    "fraction": _SHARE,
    "group": _NUMBER,  # CpGs in a row whose counts are reads times CpGs
    "strand": "[-+.*]",
    "strand:methylkit": "[-+.*FR]",
    "strand:base": "[CG]",
    "context": f"{_CONTEXT}|Unknown|--|C[A-Z]?",
    "context:bases": "[A-Z]+",
    "context:acgt": "C[ACGTN]{2,}",
    "context:dnmtools": "(CpG|CHH|CXG|CCG)x?",
    "context:centred": f"{_CONTEXT}|[A-Z]{{1,5}}",  # a label, or five forward-strand bases around the site
    "code:modkit": r"([A-Z]|\d+)(,[A-Z]+,\d+)?",
    "code:name": r"\d[a-z]+[ACGT]|mod[ACGT]",
    "haplotype": r"Total|hap\d+",
    "other": ".*",
    "other:number": _SHARE,
    "other:base": "[CG]",
    "other:label": r"(?!(\d[a-z]+[ACGT]|(?-i:[mhfcaC])(,.*)?)$).*",  # anything but a modification
    "other:duplex": r"[^,]+,[^,]+,[ACGT]",
    "other:colour": r"\d+,\d+,\d+",
    "other:strands": "C:.*",
}


@dataclass(frozen=True)
class Format:
    """One layout of a tool's output. Layouts of one tool share a name."""

    name: str
    title: str
    columns: str  # the kinds of the leading columns
    more: int = 0  # how many further columns may follow
    zero_based: bool = False
    widths: tuple[int, ...] = ()  # the values that end - start can have
    context: str | None = None  # the context of every row, where the format has only one
    merged: bool = False  # whether a row has both strands' reads
    header: str = ""  # the tool's column names, as patterns, by which reordered columns are found
    # Where the rows of several formats look alike, a pattern that the file's name or its track line has for this one.
    sign: str | None = None
    caveat: str = ""  # said when the format was recognised, not given
    refusal: str | None = None  # why this is not a count file, and how to make one

    @property
    def kinds(self) -> list[str]:
        return self.columns.split()

    @property
    def roles(self) -> list[str]:
        return [kind.partition(":")[0] for kind in self.kinds]


_COVERAGE = "chr pos end percent methylated unmethylated"
_REPORT = "chr pos strand methylated unmethylated context"
_BED = "chr pos end {} other:number strand other:number other:number other:colour"
_MODKIT, _MODBAM, _ENCODE = (_BED.format(name) for name in ("code:modkit", "code:name", "other:label"))
_BISCUIT_CONTEXT = "chr pos end strand:base context other other"
_PACBIO = "chr pos end other:number haplotype total methylated other:number other:number"
_BSMAP = "chr pos strand context:centred other:number"
_METHYLDACKEL = r"^track .*methylation (levels|metrics)|_(CpG|CHG|CHH)\.bedGraph"
_MERGED_CPG = r"merged_CpG_evidence"

DSS = Format("dss", "chr pos N X table", "chr pos total methylated")

# fmt: off
FORMATS = (
    Format("bismark_cov", "Bismark coverage", _COVERAGE, widths=(0,)),
    Format("bismark_zero_cov", "Bismark zero-based coverage", _COVERAGE, zero_based=True, widths=(1,),
           sign=r"\.zero\.cov"),
    Format("bismark_merged_cpg", "Bismark merged CpG coverage", _COVERAGE, widths=(1,), context="CG", merged=True,
           sign=_MERGED_CPG),
    Format("methyldackel_bedgraph", "MethylDackel bedGraph", _COVERAGE, zero_based=True, widths=(1,),
           sign=_METHYLDACKEL),
    Format("methyldackel_merged", "MethylDackel merged bedGraph", _COVERAGE, zero_based=True, widths=(1, 2, 3),
           merged=True, sign=r"^track .*merged (\w+ )?methylation (levels|metrics)"),
    Format("bismark_merged_cpg", "Bismark zero-based merged CpG coverage", _COVERAGE, zero_based=True, widths=(2,),
           context="CG", merged=True, sign=_MERGED_CPG),
    Format("bismark_cytosine_report", "Bismark cytosine report", _REPORT, more=4,
           sign=r"^(?!.*(zero|0)[-_.]?based)",
           caveat="If it was written with --zero_based, give --format bismark_zero_report."),
    Format("bismark_zero_report", "Bismark zero-based cytosine report", _REPORT, more=4, zero_based=True),
    Format("methylkit", "methylKit table", "other chr pos strand:methylkit total percent other:number",
           header="chrbase chr base strand coverage freqc freqt"),
    Format("modkit", "modkit bedMethyl", f"{_MODKIT} total percent methylated", more=6, zero_based=True,
           header="chrom (chrom)?start (chrom)?end name score strand thickstart thickend color validcoverage "
                  "percentmodified countmodified"),
    Format("modkit", "modkit bedMethyl", f"{_MODKIT} total percent", zero_based=True),
    Format("modbam2bed", "modbam2bed bedMethyl", f"{_MODBAM} other:number other:number unmethylated methylated",
           more=3, zero_based=True),
    Format("encode_bedmethyl", "ENCODE bedMethyl", f"{_ENCODE} total percent", zero_based=True),
    Format("encode_bedmethyl", "ENCODE bedMethyl from gemBS", f"{_ENCODE} total percent context:bases other other",
           zero_based=True),
    Format("pb_cpg_tools", "pb-CpG-tools model-mode BED", _PACBIO, zero_based=True, context="CG", merged=True,
           caveat="Its counts are estimates from a model; --pileup-mode count gives read tallies."),
    Format("pb_cpg_tools", "pb-CpG-tools count-mode BED", f"{_PACBIO} other:number", zero_based=True, context="CG",
           merged=True),
    Format("allc", "ALLC", "chr pos strand context:bases methylated total other:number", more=1),
    Format("allc", "ALLC", "chr pos strand context:acgt methylated total other:number other other",
           sign=r"allc"),
    Format("allc", "ALLC", "chr pos strand context:acgt methylated total", sign=r"allc"),
    Format("cgmap", "CGmap", "chr strand:base pos context other fraction methylated total"),
    Format("bsmap_methratio", "BSMAP methratio", f"{_BSMAP} other:number methylated total other other other other",
           header="chr pos strand context ratio effctcount ccount ctcount revgcount revgacount cilower ciupper"),
    Format("bsmap_methratio", "BSMAP methratio, 2012 layout", f"{_BSMAP} total methylated other:number other:number",
           header="chr pos strand context ratio totalc methyc cilower ciupper"),
    Format("biscuit", "BISCUIT BED", "chr pos end fraction total", zero_based=True, widths=(1, 2)),
    Format("biscuit", "BISCUIT mergecg BED", "chr pos end fraction total other:strands", zero_based=True,
           widths=(1, 2), merged=True),
    Format("biscuit", "BISCUIT BED of counts", _COVERAGE, zero_based=True, widths=(1,)),
    Format("biscuit", "BISCUIT BED with contexts", f"{_BISCUIT_CONTEXT} fraction total", zero_based=True, widths=(1,)),
    Format("biscuit", "BISCUIT BED with contexts", f"{_BISCUIT_CONTEXT} percent methylated unmethylated",
           zero_based=True, widths=(1,)),
    Format("dnmtools", "dnmtools counts", "chr pos strand context:dnmtools fraction total", zero_based=True,
           sign=r"^#DNMTOOLS|\.(counts|sym|meth)\b"),
    Format("nanopolish_frequency", "nanopolish or f5c frequency table",
           "chr pos end group total methylated fraction other", zero_based=True, merged=True,
           header="chromosome start end num(motifs|cpgs)ingroup calledsites calledsitesmethylated "
                  "methylatedfrequency groupsequence",
           caveat="A group of nearby CpGs is one site, at its first CpG."),
    DSS,
)

NOT_COUNTS = (
    Format("", "a plain bedGraph", "chr pos end other:number", widths=(0, 1, 2, 3),
           refusal="it has one value a site, and gpudss needs methylated and total reads. Use Bismark's .cov file, or "
                   "run MethylDackel extract without --fraction, --logit or --counts."),
    Format("", "modkit pileup-hemi output", _BED.format("other:duplex"), more=9,
           refusal="it counts duplex patterns, not methylated reads. Make the file with modkit pileup."),
    Format("", "modbam2bed output without its count columns", f"{_MODBAM} other:number other:number",
           refusal="its coverage includes filtered reads. Run modbam2bed with --extended."),
    Format("", "an ATCGmap", "chr other:base pos context other" + " other:number" * 11,
           refusal="it counts bases, not methylated reads. Use the CGmap file of the same run."),
    Format("", "nanopolish or f5c per-read calls", "chr strand pos end other other:number other:number other:number",
           more=3,
           refusal="it has one row a read. Summarise it with calculate_methylation_frequency.py or f5c meth-freq."),
    Format("", "Bismark's per-read calls", "other strand chr pos context:bases",
           refusal="it has one row a read. Run bismark2bedGraph and use its .cov file."),
)
# fmt: on

# The usual names of a table's columns, as `plain_name` gives them; the first that a table has is used.
COLUMN_NAMES = {
    "chr": "chr chrom chromosome seqnames seqname chromosomename contig scaffold",
    "pos": "pos position base coordinate coord",
    "start": "start chromstart",
    "end": "end chromend",
    "total": "n totalreads totalcount totalcounts totalbases ntotal readsn total coverage cov depth",
    "methylated": "x methylatedreads methylatedcount methylatedcounts methylatedbases countmethylated methreads "
    "methcount mccount numcs readsm nmeth mc methylated meth m",
    "unmethylated": "unmethylatedreads unmethylatedcount unmethylatedcounts countunmethylated unmethreads "
    "unmethcount numts nunmeth unmethylated unmeth u",
    "strand": "strand",
    "context": "context mcclass",
}

NAMES = tuple(dict.fromkeys(layout.name for layout in FORMATS))
PATTERNS = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in KINDS.items()}


def format_name(given: str) -> str:
    """The format that a user means: its name in any case, or a beginning that only one name has."""
    word = plain_name(given)
    matches = [name for name in NAMES if plain_name(name) == word]
    matches = matches or [name for name in NAMES if plain_name(name).startswith(word)]
    if len(matches) != 1:
        raise InputError(f"The format {given!r} is not known. Give one of {', '.join(matches or NAMES)}.")
    return matches[0]
