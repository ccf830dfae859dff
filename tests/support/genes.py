"""Two genes, in each format."""


def table(*rows):
    """Tab-separated lines from rows whose first eight spaces stand for tabs."""
    return "".join("\t".join(row.split(" ", 8)) + "\n" for row in rows)


# PLUS runs rightwards from 10,001 and MINUS leftwards from 40,000. Each has two exons of 1,000 bp.
MODELS = {
    "gtf": "#!genome-build test\n"
    + table(
        'chr1 t gene 10001 15000 . + . gene_id "g1"; gene_name "PLUS";',
        'chr1 t exon 10001 11000 . + . gene_id "g1"; transcript_id "t1"; gene_name "PLUS";',
        'chr1 t exon 14001 15000 . + . gene_id "g1"; transcript_id "t1"; gene_name "PLUS";',
        'chr1 t exon 14001 15000 . + . gene_id "g1"; transcript_id "t2"; gene_name "PLUS";',
        'chr1 t exon 39001 40000 . - . havana_gene_id "x"; gene_id "g2"; transcript_id "t3"; gene_name "MINUS";',
        'chr1 t exon 35001 36000 . - . gene_id "g2"; transcript_id "t3"; gene_name "MINUS";',
    ),
    "gff3": "##gff-version 3\n"
    + table(
        "chr1 t chromosome 1 90000 . . . ID=chr1",
        "chr1 t exon 35001 36000 . - . Parent=t3",
        "chr1 t gene 10001 15000 . + . ID=g1;Name=PLUS",
        "chr1 t mRNA 10001 15000 . + . ID=t1;Parent=g1",
        "chr1 t mRNA 14001 15000 . + . ID=t2;Parent=g1",
        "chr1 t exon 10001 11000 . + . Parent=t1",
        "chr1 t exon 14001 15000 . + . Parent=t1,t2",
        "chr1 t gene 35001 40000 . - . ID=g2;Name=MIN%55S",
        "chr1 t mRNA 35001 40000 . - . ID=t3;Parent=g2",
        "chr1 t exon 39001 40000 . - . Parent=t3",
    )
    + "##FASTA\n>chr1\nACGT\n",
    "bed": "track name=genes\n"
    "chr1\t35000\t40000\tMINUS\t0\t-\t0\t0\t0\t2\t1000,1000,\t0,4000,\n"
    + "chr1\t10000\t15000\tPLUS\t0\t+\t0\t0\t0\t2\t1000,1000\t0,4000\n",
}


def write(folder, kind):
    (path := folder / f"genes.{kind}").write_text(MODELS[kind])
    return path
