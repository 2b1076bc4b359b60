"""What the operator, a run's pods and `kubectl shardflow` say to each other.

A driver pod (`python -m shardflow.pods driver`) serves HTTPS on PROGRESS_PORT, to holders of the run's
certificate only:

    PUT  /run               a RunRequest; repeating it is harmless; 409 while another run is going
    GET  /progress?after=N  a Progress, as soon as its `sequence` exceeds N, or after a few seconds
    POST /notices           Notices; they add up, and repeating them is harmless
    GET  /jobs/NAME/INDEX   a JSON object of that index's own variables, one for each of JobDemand.index_env
    PUT  /jobs/NAME/INDEX   the output of the user's container at that index; it comes before the Job's notice

The driver stays until it is deleted, so that a later run can use it again. Worker pods
(`python -m shardflow.pods worker`) join it on SCHEDULER_PORT, and exit when it is gone. A container body's
pod runs `python -m shardflow.pods job stage`, then the user's container, then `… job collect`, all with
JOB_FOLDER mounted.
"""

from pydantic import Field

from shardflow.api.base import GROUP, Model
from shardflow.api.runs import Failure, RunReport

PROGRESS_PORT = 8443
SCHEDULER_PORT = 8786
TLS_FOLDER = "/var/run/shardflow/tls"  # holds ca.crt, tls.crt and tls.key
JOB_FOLDER = "/shardflow"

# A pod's environment. The store's keys come in the usual AWS_* variables.
STORE_VARIABLE = "SHARDFLOW_STORE"  # s3://bucket
TLS_VARIABLE = "SHARDFLOW_TLS"  # overrides TLS_FOLDER
POD_NAME_VARIABLE = "SHARDFLOW_POD_NAME"
POD_IP_VARIABLE = "SHARDFLOW_POD_IP"
SLOTS_VARIABLE = "SHARDFLOW_SLOTS"  # partitions that this pod runs at once
MEMORY_VARIABLE = "SHARDFLOW_MEMORY"  # this pod's memory limit in bytes
DRIVER_VARIABLE = "SHARDFLOW_DRIVER"  # workers: the driver's IP address
GROUP_VARIABLE = "SHARDFLOW_GROUP"  # workers: WorkerDemand.task, or empty
JOB_VARIABLE = "SHARDFLOW_JOB"  # stage and collect: JobDemand.plan

# The Secret in each namespace with STORE_VARIABLE and the AWS_* variables of its bucket.
STORE_SECRET = "shardflow-store"

# Annotations by which `kubectl shardflow` asks; the operator removes each once status shows its effect.
RUN_ANNOTATION = f"run.{GROUP}/"  # + run id, holding RunOptions as JSON; on a dataset it asks for an ingest
CANCEL_ANNOTATION = f"cancel.{GROUP}/"  # + run id


class WorkerDemand(Model):
    task: str | None = None
    """The task whose `resources` these workers have, or a WorkerGroup's label. Without it they are ordinary workers."""
    wanted: int = Field(ge=0)
    memory: int | None = None
    """The memory limit in bytes that new pods need, once one has run out."""


class JobDemand(Model):
    name: str = Field(pattern=r"^[a-z0-9]{1,16}$")
    """Unique within the run, and new for each try."""
    task: str
    """The task whose `container` to run."""
    completions: int = Field(ge=1, le=100_000)
    plan: str
    """The store key from which `stage` learns what each index does."""
    env: dict[str, str] = Field(default_factory=dict)
    """PARAM_*, INPUT_* and OUTPUT*: the variables that are the same for every index."""
    index_env: list[str] = Field(default_factory=list, max_length=100)
    """The names of the variables that differ by index, such as KEY_*."""
    memory: int | None = None
    """The memory limit in bytes that the user's container needs, once it has run out."""


class Progress(Model):
    sequence: int = 0
    report: RunReport | None = None
    """The current or last run. Its phase is final only once exit handlers have run and outputs are published."""
    workers: list[WorkerDemand] = Field(default_factory=list)
    connected: list[str] = Field(default_factory=list)
    """The worker pods that have joined."""
    retired: list[str] = Field(default_factory=list)
    """Worker pods to delete: drained, frozen or too small. They do not count towards those wanted."""
    jobs: list[JobDemand] = Field(default_factory=list)
    """The Jobs that should exist. Any other of this run's is to be deleted."""


class Notices(Model):
    cancel: str | None = None
    """Cancels the run, with this message."""
    fail: Failure | None = None
    """Fails the run, as when no worker could start."""
    suspend: bool | None = None
    stand_in: bool | None = None
    """While true, a quota allows no ordinary worker, so the driver is to do their work."""
    ended_workers: dict[str, str] = Field(default_factory=dict)
    """Kubernetes' reason, such as OOMKilled or Evicted, by worker pod."""
    ended_jobs: dict[str, Failure | None] = Field(default_factory=dict)
    """By JobDemand.name: why the Job failed, with the index as its `key`, or null if it completed."""
