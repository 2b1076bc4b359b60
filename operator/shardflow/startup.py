"""Making our own processes start quickly, by leaving out what imports prepare and we never use."""

import dataclasses
import gc
import os
import sys
from collections.abc import Callable
from functools import cached_property, partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

describes_fields = True
"""Whether models take their fields' descriptions from their source, which is slow and which only schemas show."""


class _NoPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this process does without pandas", name=name)


class _ShowsArrowPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "pandas" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_show(module: ModuleType) -> None:
                execute(module)
                sys.modules["pyarrow"].array([0]).to_pandas()

            spec.loader.exec_module = execute_and_show  # type: ignore[method-assign]
        return spec


class _LateMethod:
    """A dataclass's method, compiled when it is first used. From then on the class holds the method itself."""

    def __init__(self, compile_method: Callable[[], Any], name: str) -> None:
        self._compile, self.__name__ = compile_method, name

    @cached_property
    def _method(self) -> Any:
        return self._compile()

    def __call__(self, *arguments: object) -> Any:
        return self._method(*arguments)

    def __get__(self, instance: object, owner: type) -> Any:
        for base in owner.__mro__:
            if vars(base).get(self.__name__) is self:
                self._method.__qualname__ = f"{base.__qualname__}.{self.__name__}"
                setattr(base, self.__name__, self._method)
        return self._method.__get__(instance, owner)


_DATACLASSES = vars(dataclasses).copy()


def _late_method(name: str, *parts: object, **more: object) -> _LateMethod:
    return _LateMethod(partial(_DATACLASSES["_create_fn"], name, *parts, **more), name)


def _late_dataclass(kind: type, *options: object) -> Any:
    kind.__doc__ = kind.__doc__ or kind.__name__  # or one is made from the signature of `__init__`
    return _DATACLASSES["_process_class"](kind, *options)


def _stand_in(name: str, **content: object) -> None:
    vars(sys.modules.setdefault(name, ModuleType(name))).update(content)


def hurry() -> None:
    """Call it before other imports."""
    global describes_fields
    describes_fields = False
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # or NumPy's idle threads spin on each core for 0.1 s
    gc.set_threshold(300_000)  # imports make objects that never die, and the default would scan them again and again
    _stand_in("pyarrow.vendored.docscrape", NumpyDocString=lambda _: {"Parameters": []})  # writes only help texts
    if "_create_fn" in _DATACLASSES:  # before Python 3.13, each method of each class is compiled on its own
        vars(dataclasses).update(_create_fn=_late_method, _process_class=_late_dataclass)


def without_pandas() -> None:
    """Hurries further. Only for a process that never runs users' code.

    Arrow and DuckDB import pandas, if they can, just to see whether a value is one of its types. That takes about as
    long as all our other imports together.
    """
    hurry()
    sys.meta_path.insert(0, _NoPandas)
    _stand_in("pydantic.plugin._loader", get_plugins=tuple)  # it would read every installed package's entry points
    _stand_in("numpy._core._add_newdocs")  # holds only help texts
    for cloud in ("azure", "gcs", "s3"):  # Arrow's own clients, which we never use and it can do without
        sys.modules.setdefault(f"pyarrow._{cloud}fs", None)  # type: ignore[arg-type]


def welcome_users_code() -> None:
    """After our imports. Dataclasses are as usual again, and Arrow looks for pandas only once users' code has."""
    vars(dataclasses).update(_DATACLASSES)
    sys.meta_path.insert(0, _NoPandas)
    sys.modules["pyarrow"].array([0])  # it remembers that it found none, until it is asked for a pandas object
    sys.meta_path[0] = _ShowsArrowPandas
