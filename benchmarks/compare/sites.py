"""Where one size of data lives while it is measured: a folder, a MinIO bucket, or a cluster's namespace."""

import os
import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from benchmarks import harness
from benchmarks.compare.inputs import Input
from deltalake import DeltaTable

from shardflow.store.objects import Store

if TYPE_CHECKING:
    from tests.cluster.harness import Namespace


@dataclass
class Site:
    rows: int
    folder: Path
    """For raw files, manifests and whatever else is local."""
    store: Store
    home: "Site | None" = None
    """The site on a folder, from which this one copies datasets instead of ingesting them again."""
    namespace: "Namespace | None" = None
    _uploaded: set[str] = field(default_factory=set)

    def command(self, *arguments: object, **options: Any) -> harness.Timed:
        if self.namespace:
            self.namespace.is_cleaned_up()  # the last run's pods would take CPU from this one
            argv = ["env", f"PATH={Path(harness.PROGRAM).parent}{os.pathsep}{os.environ['PATH']}"]  # for the plug-in
            argv += ["kubectl", "shardflow", *arguments, "--namespace", self.namespace.name]
        else:
            argv = [harness.PROGRAM, "--store", self.store.url, *arguments]
        return harness.timed(*argv, folder=self.folder, watch_memory=not self.namespace, **options)

    def manifest(self, name: str, resources: Iterable[dict[str, Any]]) -> Path:
        path = self.folder / f"{name}.yaml"
        path.write_text(yaml.safe_dump_all(resources, sort_keys=False))
        return path

    def raw(self, source: Input) -> str:
        """Where the raw files are. A cluster is given local ones, which `kubectl shardflow` uploads."""
        folder = source.generate(self.rows, self.folder / "raw")
        if self.store.folder or self.namespace:
            return str(folder)
        if source.name not in self._uploaded:
            self._upload(folder, f"raw/{source.name}")
            self._uploaded.add(source.name)
        return self.store.uri(f"raw/{source.name}")

    def ingest(self, source: Input) -> None:
        """Makes sure that the dataset is there."""
        prefix = f"datasets/{source.name}"
        if any("_delta_log" in entry.key for entry in self.store.entries(prefix)):
            return
        if self.home:
            self.home.ingest(source)
            self._upload(Path(self.home.store.uri(prefix)), prefix)
        else:
            self.command("run", self.manifest(f"ingest-{source.name}", [source.dataset(self.raw(source))]))

    def forget(self, datasets: Iterable[str]) -> None:
        """Removes these datasets and all finished work, so that the next run can reuse nothing."""
        for prefix in ("results", *(f"datasets/{name}" for name in datasets)):
            self.store.delete_under(prefix)
        os.sync()

    def files(self, dataset: str) -> list[str]:
        """The URIs of a dataset's Parquet files."""
        return DeltaTable(self.store.uri(f"datasets/{dataset}"), storage_options=self.store.options).file_uris()

    def objects(self, uri: str) -> list[str]:
        """The URIs of the files below a folder, whether it is local or in the store."""
        if not uri.startswith("s3://"):
            return sorted(str(path) for path in Path(uri).rglob("*") if path.is_file())
        entries = self.store.entries(uri.removeprefix(f"{self.store.url}/"))
        return sorted(self.store.uri(entry.key) for entry in entries)

    def local(self, uris: Sequence[str]) -> list[Path]:
        """The store's objects as files, until the next call."""
        if self.store.folder:
            return [Path(uri) for uri in uris]
        shutil.rmtree(folder := self.folder / "downloads", ignore_errors=True)
        folder.mkdir()
        paths = [folder / f"{number}.parquet" for number in range(len(uris))]
        for uri, path in zip(uris, paths, strict=True):
            self.store.download(uri.removeprefix(f"{self.store.url}/"), path)
        return paths

    def _upload(self, folder: Path, prefix: str) -> None:
        files = [path for path in folder.rglob("*") if path.is_file()]
        self.store.prepare()
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(self.store.put, (f"{prefix}/{path.relative_to(folder)}" for path in files), files))
