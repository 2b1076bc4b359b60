"""The ways a piece of work can end badly, which the driver treats differently."""

from shardflow.api.runs import Failure
from shardflow.errors import InputError, ShardflowError, StoreError

_LONGEST_MESSAGE = 2000
_LONGEST_TRACEBACK = 8000


class TaskError(ShardflowError):
    """The task's own code failed, crashed or timed out. Counts against `retries.limit`."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure

    def __str__(self) -> str:
        return self.failure.summary()


class WorkerLost(TaskError):
    """The worker went away. Counts against `retries.lostWorkers`."""


class OutOfMemory(WorkerLost):
    """The kernel killed the work for its memory. On a cluster the next try gets more."""


class OnlyPlanned(TaskError):
    """Where a dry run stops, because something would have to be computed."""


def failure_of(error: BaseException, task: str | None = None) -> Failure:
    """What status and reports say about `error`, in bounded space."""
    if isinstance(error, TaskError):
        failure = error.failure
    elif isinstance(error, InputError | StoreError):
        failure = Failure(reason="InvalidInput" if isinstance(error, InputError) else "StoreFailed", message=str(error))
    else:
        failure = Failure(reason="InternalError", message=f"{type(error).__name__}: {error}")
    return failure.model_copy(
        update={
            "task": failure.task or task,
            "message": failure.message[:_LONGEST_MESSAGE],
            "key": failure.key and failure.key[:_LONGEST_MESSAGE],
            "traceback": failure.traceback and failure.traceback[-_LONGEST_TRACEBACK:],
        }
    )
