"""A test's summary as MultiQC's custom content. MultiQC puts those that it finds in one table, a row each."""

import html
import json
import re
from collections.abc import Mapping
from typing import Any

MULTIQC_FILE = "gpudss_mqc.json"

_WHOLE = {"format": "{:,.0f}", "min": 0}
_COLUMNS: dict[str, dict[str, Any]] = {
    "test": {"title": "Test", "description": "What was compared", "scale": False},
    "method": {"title": "Method", "scale": False},
    "samples": {"title": "Samples", "scale": False, **_WHOLE},
    "tested": {"title": "Tested", "description": "Sites, tiles or given regions", "scale": "Greys", **_WHOLE},
    "loci": {"title": "Differ", "description": "Those that pass the run's thresholds", "scale": "Blues", **_WHOLE},
    "regions": {"title": "Regions", "description": "Differentially methylated regions", "scale": "Greens", **_WHOLE},
    "threshold": {"title": "Threshold", "scale": False},
    "warnings": {"title": "Warnings", "description": "They are in the report and run.json", "scale": "Reds", **_WHOLE},
}


def multiqc_summary(record: Mapping[str, Any], name: str) -> str:
    """The text of `MULTIQC_FILE` for a run's record, which is run.json's content. `name` is that of its folder."""
    test, called = record.get("test") or {}, record.get("regions") or {}
    limits = called.get("settings") or {}
    cutoffs = {"fdr": "FDR {:g}", "p_threshold": "p {:g}", "delta": "difference {:g}"}
    row = {
        "test": test.get("description"),
        "method": record.get("settings", {}).get("method"),
        "samples": len(record.get("samples") or {entry.get("sample") for entry in record.get("inputs", ())} - {None})
        or None,
        "tested": record.get("sites", {}).get("tested"),
        "loci": called.get("loci"),
        "regions": called.get("count"),
        "threshold": ", ".join(text.format(limits[key]) for key, text in cutoffs.items() if limits.get(key)) or None,
        "warnings": len(record["warnings"]) if "warnings" in record else None,
    }
    # MultiQC takes text for HTML, and cuts a row's name as it would a file's.
    cells = {key: html.escape(value) if isinstance(value, str) else value for key, value in row.items()}
    label = re.sub(r"[^\w+ -]", "_", " ".join(dict.fromkeys(filter(None, (name, test.get("name"))))))
    content = {
        "id": "gpudss",
        "section_name": "gpudss",
        "description": "Differential methylation. Each row is one test.",
        "plot_type": "table",
        "pconfig": {"id": "gpudss_tests", "title": "gpudss: tests", "col1_header": "Results"},
        "headers": _COLUMNS,
        "data": {label: {key: value for key, value in cells.items() if value is not None}},
    }
    return json.dumps(content, indent=1) + "\n"
