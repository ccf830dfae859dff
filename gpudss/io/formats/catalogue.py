"""The formats of count files, as data."""

import re
from dataclasses import dataclass
from functools import cached_property

from gpudss.errors import InputError
from gpudss.io.fields import NUMBER, plain_name

_NUMBER = NUMBER.pattern
_SHARE = rf"{_NUMBER}%?|\.|na|nan|"
_CONTEXT = "CG|CpG|CHG|CHH"

# What a column can be, with the pattern that its fields have. A kind is `role` or `role:variety`.
# In a format, `kind@part` is a column that counts for one haplotype, modification or sample only.
KINDS = {
    "chr": ".+",
    "pos": _NUMBER,
    "end": _NUMBER,
    "methylated": _NUMBER,
    "methylated:digits": r"\d+([.,]0)?",  # where another format has a fraction
    "unmethylated": _NUMBER,
    "total": _NUMBER,
    "otherwise": _NUMBER,  # reads with another modification of the same base
    "mismatched": _NUMBER,  # reads with another base
    # The methylated share. It is read only where there is no methylated count; otherwise it checks the counts.
    "percent": _SHARE,
    "fraction": _SHARE,
    "fraction:strict": r"0([.,]\d*)?|1([.,]0*)?|\d([.,]\d+)?e-\d+|\.|na|nan|",  # where another format has a count
    "remainder": _SHARE,  # the unmethylated share, which shows whether shares are percentages
    "group": _NUMBER,  # CpGs in a row whose counts are reads times CpGs
    "strand": "[-+.*]",
    "strand:methylkit": "[-+.*FR]",
    "strand:base": "[CG]",
    "strand:moabs": "[-+B]",
    "context": f"{_CONTEXT}|Unknown|--|C[A-Z]?",
    "context:bases": "[A-Z]+",
    "context:acgt": "C[ACGTN]{2,}",
    "context:home": "CG|CHG|CHH|C[HN]N?",
    "context:next": "[ACGTN]",  # the base after the cytosine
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
    "other:sign": "[-+]",
    "other:flag": "True|False",
    "other:genotype": r"[A-Z.]+[/|][A-Z.]+",
}


@dataclass(frozen=True)
class Format:
    """One shape of a tool's output. Those of one tool share a name, and the first that fits a file is used."""

    name: str
    title: str
    columns: str  # the kinds of the leading columns
    more: int = 0  # how many further columns may follow
    zero_based: bool = False
    widths: tuple[int, ...] = ()  # the values that end - start can have
    context: str | None = None  # the context of every row, where the format has only one
    merged: bool = False  # whether a row has both strands' reads
    long_reads: bool = False  # whether bases are read as they are; otherwise 5hmC counts as methylated
    header: str = ""  # the tool's column names, as patterns, by which reordered columns are found
    # Where the rows of several formats look alike, a pattern that the file's name or its track line has for this one.
    sign: str | None = None
    caveat: str = ""  # said when the format was recognised, not given
    refusal: str | None = None  # why this is not a count file, and how to make one

    @cached_property
    def kinds(self) -> list[str]:
        return [column.partition("@")[0] for column in self.columns.split()]

    @cached_property
    def parts(self) -> list[str]:
        return [column.partition("@")[2] for column in self.columns.split()]

    @cached_property
    def roles(self) -> list[str]:
        return [kind.partition(":")[0] for kind in self.kinds]


_COVERAGE = "chr pos end percent methylated unmethylated"
_REPORT = "chr pos strand methylated unmethylated context"
_BED = "chr pos end {} other:number strand other:number other:number other:colour"
_MODKIT, _MODBAM, _ENCODE = (_BED.format(name) for name in ("code:modkit", "code:name", "other:label"))
_BISCUIT_CONTEXT = "chr pos end strand:base context other other"
_PACBIO = "chr pos end other:number haplotype total methylated other:number other:number"
_BSMAP = "chr pos strand context:centred other:number"
_MODKIT_HEADER = (
    "chrom (chrom)?start (chrom)?end name score strand thickstart thickend color validcoverage percentmodified "
    "countmodified"
)
_DNMTOOLS, _DNMTOOLS_SIGN = "chr pos strand context:dnmtools", r"^#DNMTOOLS|\.(counts|sym|meth)\b"
_MOABS = "chr pos end fraction total methylated strand:moabs {}" + " other:sign other:number other:number" * 2
_DEEPMOD = "other:flag" + "".join(f" total{p} methylated{p} other:number other:number" for p in ("", "@hap1", "@hap2"))
_DEEPMOD_HEADER = "refcpg" + "".join(
    f" coverage{p} modcoverage{p} unmodcoverage{p} mod(fraction|percentage){p}" for p in ("", "phase1", "phase2")
)
_METHYLDACKEL = r"^track .*methylation (levels|metrics)|_(CpG|CHG|CHH)\.bedGraph"
_MERGED_CPG = r"merged_CpG_evidence"

DSS = Format("dss", "chr pos N X table", "chr pos total methylated")
# The columns of these tables of several samples are found in each file.
UNITED = Format("united", "multi-sample table", "")
DNMTOOLS_TABLE = Format("dnmtools_table", "dnmtools multi-sample table", _DNMTOOLS, zero_based=True)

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
    Format("methylkit", "methylKit table", "other chr pos strand:methylkit total percent remainder",
           header="chrbase chr base strand coverage freqc freqt"),
    Format("modkit", "modkit bedMethyl",
           f"{_MODKIT} total percent methylated other:number otherwise other:number other:number mismatched", more=1,
           zero_based=True, long_reads=True,
           header=f"{_MODKIT_HEADER} countcanonical countothermode? countdelete countfail countdiff"),
    Format("modkit", "modkit bedMethyl", f"{_MODKIT} total percent methylated", more=6, zero_based=True,
           long_reads=True, header=_MODKIT_HEADER),
    Format("modkit", "modkit bedMethyl", f"{_MODKIT} total percent", zero_based=True, long_reads=True),
    Format("modbam2bed", "modbam2bed bedMethyl",
           f"{_MODBAM} other:number other:number unmethylated methylated other:number other:number otherwise",
           more=1, zero_based=True, long_reads=True),
    Format("modbam2bed", "modbam2bed bedMethyl", f"{_MODBAM} other:number other:number unmethylated methylated",
           more=2, zero_based=True, long_reads=True),
    Format("encode_bedmethyl", "ENCODE bedMethyl", f"{_ENCODE} total percent", zero_based=True),
    Format("encode_bedmethyl", "ENCODE bedMethyl from gemBS", f"{_ENCODE} total percent context:bases other other",
           zero_based=True),
    Format("pb_cpg_tools", "pb-CpG-tools model-mode BED", _PACBIO, zero_based=True, context="CG", merged=True,
           long_reads=True, caveat="Its counts are estimates from a model; --pileup-mode count gives read tallies."),
    Format("pb_cpg_tools", "pb-CpG-tools count-mode BED", f"{_PACBIO} other:number", zero_based=True, context="CG",
           merged=True, long_reads=True),
    Format("allc", "ALLC", "chr pos strand context:bases methylated total other:number"),
    Format("allc", "ALLC", "chr pos strand context:acgt methylated total other:number other", sign=r"allc"),
    Format("allc", "ALLC", "chr pos strand context:acgt methylated total other:number other other",
           sign=r"allc"),
    Format("allc", "ALLC", "chr pos strand context:acgt methylated total", sign=r"allc"),
    Format("cgmap", "CGmap", "chr strand:base pos context other fraction methylated total"),
    Format("bsmap_methratio", "BSMAP methratio", f"{_BSMAP} other:number methylated total other other other other",
           header="chr pos strand context ratio effctcount ccount ctcount revgcount revgacount cilower ciupper"),
    Format("bsmap_methratio", "BSMAP methratio, 2012 layout", f"{_BSMAP} total methylated other:number other:number",
           header="chr pos strand context ratio totalc methyc cilower ciupper"),
    Format("biscuit", "BISCUIT BED", "chr pos end fraction total", zero_based=True, widths=(1,)),
    Format("biscuit", "BISCUIT BED", "chr pos end fraction:strict total", zero_based=True, widths=(1, 2)),
    Format("biscuit", "BISCUIT mergecg BED of counts", f"{_COVERAGE} other:strands", zero_based=True, widths=(1, 2),
           merged=True),
    Format("biscuit", "BISCUIT mergecg BED", "chr pos end fraction total other:strands", zero_based=True,
           widths=(1, 2), merged=True),
    Format("biscuit", "BISCUIT BED of counts", _COVERAGE, zero_based=True, widths=(1,)),
    Format("biscuit", "BISCUIT BED with contexts", f"{_BISCUIT_CONTEXT} fraction total", zero_based=True, widths=(1,)),
    Format("biscuit", "BISCUIT BED with contexts", f"{_BISCUIT_CONTEXT} percent methylated unmethylated",
           zero_based=True, widths=(1,)),
    Format("dnmtools", "dnmtools counts", f"{_DNMTOOLS} fraction:strict total", zero_based=True, sign=_DNMTOOLS_SIGN),
    Format("dnmtools", "dnmtools counts-nano", f"{_DNMTOOLS} fraction@5mC+5hmC total fraction@5hmC fraction@5mC",
           zero_based=True, long_reads=True, sign=_DNMTOOLS_SIGN,
           caveat="Its levels are expected values, which are rounded to whole reads."),
    Format("home", "HOME table", "chr pos strand context:home methylated:digits total"),
    Format("wgbs_tools", "wgbs_tools BED", "chr pos end methylated:digits total", zero_based=True, widths=(2,),
           context="CG", merged=True),
    Format("moabs", "MOABS BED", _MOABS.format("other") + " context:centred", zero_based=True, merged=True),
    Format("moabs", "MOABS BED", _MOABS.format("context:next"), more=2, zero_based=True, merged=True),
    Format("rastair", "rastair BED",
           "chr pos end other other:number strand unmethylated methylated other:number other:number other:number "
           "other:genotype", more=3, zero_based=True, context="CG",
           header="chr(om)? start end name betaest strand unmod mod nosnp snp coverage genotype"),
    Format("methbat", "MethBat pileup",
           "chr pos end code:modkit other:number strand percent haplotype total methylated", more=5, zero_based=True,
           long_reads=True, header="chrom start end name score strand modscore type cov modcount"),
    Format("deepmod2", "DeepMod2 per-site table", f"chr other:number pos strand {_DEEPMOD}", context="CG",
           long_reads=True, header=f"chromosome positionbefore position strand {_DEEPMOD_HEADER}"),
    Format("deepmod2", "DeepMod2 aggregated table", f"chr pos other:number {_DEEPMOD}", zero_based=True, context="CG",
           merged=True, long_reads=True, header=f"chromosome positionbefore position {_DEEPMOD_HEADER}"),
    Format("nanopolish_frequency", "nanopolish or f5c frequency table",
           "chr pos end group total methylated fraction other", zero_based=True, merged=True, long_reads=True,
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

NAMES = tuple(dict.fromkeys(format.name for format in (*FORMATS, UNITED, DNMTOOLS_TABLE)))
PATTERNS = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in KINDS.items()}


def format_name(given: str) -> str:
    """The format that a user means: its name in any case, or a beginning that only one name has."""
    word = plain_name(given)
    matches = [name for name in NAMES if plain_name(name) == word]
    matches = matches or [name for name in NAMES if plain_name(name).startswith(word)]
    if len(matches) != 1:
        raise InputError(f"The format {given!r} is not known. Give one of {', '.join(matches or NAMES)}.")
    return matches[0]
