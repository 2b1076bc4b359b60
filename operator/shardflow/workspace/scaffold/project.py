"""The files of a first project. Each is created exclusively, so that none is ever overwritten."""

import os
import re
import shutil
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from shardflow.api import schemas
from shardflow.api.base import is_resource_name
from shardflow.datasets.sources.template import is_hidden
from shardflow.errors import InputError
from shardflow.workspace.laptop import DEFAULT_STORE
from shardflow.workspace.scaffold.manifest import DATA, RESULT_SUFFIX, manifest_text
from shardflow.workspace.scaffold.sampling import Sample

_LONGEST_NAME = 63 - len(RESULT_SUFFIX)


@dataclass(frozen=True)
class Project:
    sample: Path
    folder: Path
    name: str

    @classmethod
    def for_sample(cls, sample: Path, folder: Path | None, name: str | None) -> Self:
        name = name or _name_from(sample.name)
        if not is_resource_name(name) or len(name) > _LONGEST_NAME:
            raise InputError(f"--name '{name}': use at most {_LONGEST_NAME} lower-case letters, digits and '-'")
        project = cls(sample, folder or Path(name), name)
        in_the_way = [project.manifest, project.folder / DATA, *([] if project.folder.is_dir() else [project.folder])]
        for path in filter(os.path.lexists, in_the_way):
            raise InputError(f"{path} exists, and init overwrites nothing: name another folder after the sample")
        return project

    @property
    def manifest(self) -> Path:
        return self.folder / f"{self.name}.yaml"

    @property
    def result(self) -> str:
        return self.name + RESULT_SUFFIX

    def write(self, sample: Sample) -> None:
        text, name = manifest_text(self.name, sample), self.sample.name
        if is_hidden(name) or not name.isprintable():  # a source would skip it
            name = self.name + "".join(self.sample.suffixes)
        (self.folder / DATA).mkdir(parents=True)
        shutil.copyfile(self.sample, self.folder / DATA / name)
        _create(self.manifest, text)
        for extra, content in ((schemas.FILE.name, schemas.FILE.read_text()), (".gitignore", f"{DEFAULT_STORE}/\n")):
            with suppress(FileExistsError):
                _create(self.folder / extra, content)


def _create(path: Path, text: str) -> None:
    with path.open("x", encoding="utf-8") as file:
        file.write(text)


def _name_from(file_name: str) -> str:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", file_name) if not unicodedata.combining(c))
    words = re.findall(r"[a-z0-9]+", unaccented.lower().lstrip(".").partition(".")[0])
    return "-".join(words)[:_LONGEST_NAME].rstrip("-") or "sample"
