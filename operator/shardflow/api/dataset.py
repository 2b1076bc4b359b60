"""The CollectionalDataset resource."""

from typing import Literal, Self

from pydantic import Field, model_validator

from shardflow.api.base import Resource, Spec, require_distinct
from shardflow.api.quantities import Size
from shardflow.api.source import Source

DEFAULT_PARTITION_SIZE = "64Mi"
DATASETS = "datasets"


def folder_of(dataset: str) -> str:
    """Where in the store a dataset's Delta table is."""
    return f"{DATASETS}/{dataset}"


class DatasetSpec(Spec):
    """Rows grouped by key, sharded over a token ring and stored as a Delta table."""

    keys: list[str] = Field(min_length=1, max_length=16)
    """The primary key. A key's value is all rows that share it, in the order they came."""
    partition_key: list[str] | None = Field(None, min_length=1)
    """A prefix of keys whose rows are stored together. Default: the first key."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Column types, such as string, integer, double, boolean, date or timestamp. The rest are inferred."""
    scalar: str | None = None
    """Makes this column the key's whole value: a repeated key is then an error."""
    source: Source | None = None
    """Files that fill the dataset, listed again before every run. Without it, `put` and workflows fill it."""
    partition_size: Size = DEFAULT_PARTITION_SIZE
    """Uncompressed bytes per partition, the unit of work and of memory."""
    keep_versions: int = Field(10, ge=1)
    """How many of the newest versions `gc` keeps readable."""
    deletion_policy: Literal["Retain", "Delete"] = "Retain"
    """Whether deleting this resource also deletes its data."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        require_distinct(self.keys, "key")
        if self.partition_key and self.keys[: len(self.partition_key)] != self.partition_key:
            raise ValueError(f"partitionKey must be a prefix of keys {self.keys}, such as {self.keys[:1]}")
        if self.scalar in self.keys:
            raise ValueError(f"scalar '{self.scalar}' is a key: name the column that holds the value")
        return self


class CollectionalDataset(Resource):
    """A keyed collection of rows or files that workflows read and write."""

    kind: Literal["CollectionalDataset"]
    spec: DatasetSpec
