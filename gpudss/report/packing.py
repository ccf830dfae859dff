"""Data and libraries as compressed text, for the page's script to unpack."""

import gzip
import json
from base64 import b64encode
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Packed(NamedTuple):
    text: str
    type: str  # of an array's numbers


def pack(contents: bytes | NDArray[Any] | dict[str, Any]) -> Packed:
    """Bytes, an array of whole numbers from 0 in the smallest type that holds them, or JSON."""
    kind = ""
    if isinstance(contents, np.ndarray):
        dtype = np.min_scalar_type(min(int(contents.max(initial=0)), 2**32 - 1))
        kind, contents = dtype.name, contents.astype(dtype.newbyteorder("<")).tobytes()
    elif isinstance(contents, dict):
        contents = json.dumps(contents, separators=(",", ":"), allow_nan=False).encode()
    return Packed(b64encode(gzip.compress(contents, 5, mtime=0)).decode(), kind)


def library_file(package: str, name: str) -> bytes:
    """A file of an installed package, which is not imported."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"The report needs {package}. Install gpudss again, with its dependencies.")
    return (Path(spec.origin).parent / name).read_bytes()


def listed(values: Any, digits: int = 6) -> Any:
    """Numbers as JSON takes them: nested lists, to `digits` significant digits, with None for what is missing."""
    array = np.asarray(values)
    if array.dtype.kind != "f":
        return array.tolist()
    if array.ndim > 1:
        return [listed(row, digits) for row in array]
    known = np.isfinite(array).tolist()
    return [float(f"{value:.{digits}g}") if ok else None for value, ok in zip(array.tolist(), known, strict=True)]
