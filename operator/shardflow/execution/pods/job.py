"""The two containers of ours around a user's: `stage` writes its inputs, and `collect` stores its outputs."""

import os
import pickle
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from shardflow.api.protocol import JOB_FOLDER, JOB_VARIABLE, STORE_VARIABLE
from shardflow.errors import ShardflowError
from shardflow.execution.bodies.staging import Staging
from shardflow.execution.records import Record
from shardflow.execution.units import Unit
from shardflow.store.cache import FileCache
from shardflow.store.objects import Store


def _perform(step: str, folder: Path) -> None:
    store = Store(os.environ[STORE_VARIABLE])
    plan: list[tuple[Unit, Record]] = pickle.loads(store.get(os.environ[JOB_VARIABLE]))
    unit, record = plan[int(os.environ["JOB_COMPLETION_INDEX"])]
    with FileCache(store, Path(tempfile.mkdtemp())).scratch() as scratch:
        if step == "stage":
            os.umask(0)  # the user's image may run as anyone
            call = unit.load(scratch)
            Staging(call, folder).stage(unit.chosen(call)[0])
        else:
            unit(record, scratch, body=lambda call: lambda group: Staging(call, folder).collect())


def main(step: str) -> None:
    try:
        _perform(step, Path(JOB_FOLDER))
    except ShardflowError as error:
        with suppress(OSError):
            Path("/dev/termination-log").write_text(str(error))
        sys.exit(str(error))
