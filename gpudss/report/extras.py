"""Whether an optional dependency is there, without the cost of importing it."""

from importlib.util import find_spec

from gpudss.errors import MissingExtraError

_EXTRAS = {"annotate": ("Annotation", "bioframe"), "tracks": ("Writing bigWig tracks", "pybigtools")}


def require(extra: str) -> None:
    """Raise MissingExtraError unless the extra, 'annotate' or 'tracks', is installed."""
    feature, module = _EXTRAS[extra]
    if find_spec(module) is None:
        raise MissingExtraError.of(feature, extra)
