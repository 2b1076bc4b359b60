"""Making our own processes start quickly."""

import gc
import sys

describes_fields = True
"""Whether models take their fields' descriptions from their source, which is slow and which only schemas show."""


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this process does without pandas", name=name)


def hurry() -> None:
    """Call it before other imports."""
    global describes_fields
    describes_fields = False
    gc.set_threshold(100_000)  # imports make objects that never die, and the default would scan them again and again


def without_pandas() -> None:
    """Hurries further. Only for a process that never runs users' code.

    Arrow and DuckDB import pandas, if they can, just to see whether a value is one of its types. That takes about as
    long as all our other imports together.
    """
    hurry()
    sys.meta_path.insert(0, _NoPandas)
