"""The words and colours that all parts of the page share."""

from shardflow.cli.page.markup import Markup, tag
from shardflow.report.makespan import Use
from shardflow.report.tasks import TaskView

CLUSTER_COLOURS = 8

USES: dict[Use, tuple[str, str]] = {
    "driver": ("Planning and committing", "the driver at work, with no job to run"),
    "waiting": ("Waiting for pods", "jobs were ready, and no worker could take one"),
    "ingest": ("Ingesting", "bringing datasets up to date with their sources"),
    "starting": ("Starting jobs", "sending them out, and starting processes for your code"),
    "reading": ("Reading", "fetching and decoding inputs"),
    "shuffling": ("Shuffling", "regrouping rows by key"),
    "computing": ("Computing", "your queries, functions and commands"),
    "container": ("Container Jobs", "from asking for a Job to its end, pod starts included"),
    "writing": ("Writing", "storing results for the next task"),
    "publish": ("Publishing", "writing the output datasets"),
    "retrying": ("Failed tries", "work that failed or was lost, and the pauses after it"),
    "unfinished": ("Unfinished jobs", "still running, or cancelled"),
}


def cluster_colour(task: TaskView) -> str:
    return f"c{(task.cluster - 1) % CLUSTER_COLOURS + 1 if task.cluster else 0}"


def task_name(task: TaskView) -> Markup:
    """Clicking it picks the task out in the graph and the timeline."""
    return tag(f"button.task.{cluster_colour(task)}", task.name, type="button", data_task=task.name)


def state(text: str) -> Markup:
    return tag(f"span.state.{state_class(text)}", text)


def state_class(text: str) -> str:
    return text.lower().replace(" ", "-")
