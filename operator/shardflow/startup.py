"""Making our own processes start quickly."""

import gc
import sys


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this process does without pandas", name=name)


def without_pandas() -> None:
    """Arrow and DuckDB import pandas, if they can, just to see whether a value is one of its types.

    That takes longer than all our other imports together. Only for processes that never run users' code.
    """
    sys.meta_path.insert(0, _NoPandas)  # type: ignore[arg-type]
    gc.set_threshold(50_000)  # imports make objects that never die, and the default would scan them again and again
