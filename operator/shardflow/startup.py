"""Making our own processes start quickly."""

import sys


def without_pandas() -> None:
    """Arrow and DuckDB import pandas, if they can, just to see whether a value is one of its types.

    That takes longer than all our other imports together. Only for processes that never run users' code.
    """
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]
