"""Where a dataset's files are, and what settles an ambiguous one."""

from typing import Literal

from pydantic import Field, field_validator

from shardflow.api.base import Spec, require_distinct

Format = Literal["csv", "tsv", "json", "jsonl", "lines", "parquet", "delta", "file"]


class ReadOptions(Spec):
    """How to read a file. Each is needed only when the file leaves it open."""

    format: Format | None = None
    """The files' format; `lines` gives a row per line, and `file` opaque files. Default: from the extension."""
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    """The character between CSV fields. Default: detected."""
    encoding: str | None = None
    """The text encoding, such as cp1252 or utf-16. Default: UTF-8."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers in CSV."""
    date_order: Literal["DMY", "MDY"] | None = None
    """Whether 01/02/2024 has the day or the month first."""
    header_line: int | None = Field(None, ge=1)
    """The line of a CSV file that holds the column names. Default: detected."""
    header: list[str] | None = Field(None, min_length=1, max_length=10_000)
    """The column names of a CSV file that has none. With `headerLine`, they replace those on that line."""
    quoting: bool | None = None
    """Whether a CSV field may be wrapped in quotes. If false, quotes are ordinary text. Default: true."""
    pad_rows: bool | None = None
    """Whether a CSV record may leave out its last fields, which are then null. Default: false."""
    comment: str | None = Field(None, pattern=r'^[^"\s]{1,8}$')
    """What starts a CSV line that is to be skipped, such as #. Default: nothing."""

    @field_validator("header")
    @classmethod
    def _check_header(cls, header: list[str] | None) -> list[str] | None:
        if not all(map(str.strip, header or ())):
            raise ValueError("a name is blank: name every column")
        require_distinct(map(str.strip, header or ()), "column")
        return header

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"'{encoding}' is not a text encoding: use one such as utf-8, cp1252 or utf-16") from None
        return encoding


class SecretName(Spec):
    """A Secret in the same namespace."""

    name: str
    """The Secret's name."""


class Source(ReadOptions):
    """Files that fill a dataset."""

    uri: str = Field(min_length=1, max_length=2048)
    """A path relative to the manifest, s3:// or https://. `{x}` captures a column; `*` and `**` are globs."""
    secret_ref: SecretName | None = None
    """For s3://, holds AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and optionally AWS_SESSION_TOKEN, AWS_REGION and
    AWS_ENDPOINT_URL. For https://, holds AUTHORIZATION, the value of that header."""
    on_missing: Literal["keep", "delete"] | None = None
    """What happens to the rows of a file that has vanished. Default: keep, except for a Delta table."""

    @property
    def drops_missing(self) -> bool:
        """Whether a vanished file's rows go. In a Delta table they were deleted, or moved to another file."""
        return self.on_missing == "delete" or self.format == "delta"


SOURCE_SECRET_KEYS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_REGION",
    "AWS_ENDPOINT_URL",
    "AUTHORIZATION",
)
