"""Writes the results into the marked regions of performance.md, and the charts beside it."""

import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.compare import bottleneck, charts, plan, tables
from benchmarks.compare.results import Cell, Results
from benchmarks.compare.untuned import UNTUNED
from benchmarks.compare.workloads import STANDARD, Workload

_TARGET = 2
_REGION = re.compile(r"(<!-- compare:([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def write(results: Results, sizes: tuple[int, int, int], docs: Path) -> None:
    regions = _tables(results, sizes) | _pictures(results, sizes, docs)

    def fill(match: re.Match[str]) -> str:
        return f"{match[1]}\n{regions.pop(match[2]).strip() or 'Not measured.'}\n\n{match[3]}"

    page = docs / "performance.md"
    text = _REGION.sub(fill, page.read_text())
    if regions:
        raise SystemExit(f"{page} has no region for {', '.join(regions)}")
    page.write_text(text)


def _cells(workloads: Sequence[Workload], rows: int, mode: str = "ingested", store: str = "folder") -> list[Cell]:
    return [Cell(workload.name, rows, store, mode) for workload in workloads]


def _tables(results: Results, sizes: tuple[int, int, int]) -> dict[str, str]:
    small, medium, large = sizes
    main, untuned, parts = _cells(STANDARD, large), plan.untuned_rows(sizes), results.parts
    ingests = _cells([workload for workload in STANDARD if workload.is_ingest], large, "raw")
    others_on_minio = [("ingested", medium), ("ingested", small), ("raw", large), ("raw", medium), ("raw", small)]

    def versus(*groups: list[Cell], target: float = 1) -> str:
        return "\n\n".join(tables.versus(results, cells, target) for cells in groups)

    return {
        "run": parts.get("run", ""),
        "ingested": f"{tables.verdict(results, main)}\n\n{versus(main, target=_TARGET)}",
        "ingested-smaller": versus(_cells(STANDARD, medium), _cells(STANDARD, small)),
        "raw": versus(_cells(STANDARD, large, "raw")),
        "raw-smaller": versus(_cells(STANDARD, medium, "raw"), _cells(STANDARD, small, "raw")),
        "untuned": versus(_cells(UNTUNED, untuned), _cells(UNTUNED, untuned, "raw")),
        "minio": versus(_cells(STANDARD, large, store="minio"), target=_TARGET),
        "minio-others": versus(*(_cells(STANDARD, rows, mode, "minio") for mode, rows in others_on_minio)),
        "kubectl": tables.kubectl(results, sizes),
        "limits": tables.limits(results, main),
        "growth": tables.growth(results, ingests + main, medium),
        "startup": tables.startup(results),
        "scaling": tables.scaling(parts["scaling"]) if "scaling" in parts else "",
        "traffic": bottleneck.counts(parts.get("traffic", ())),
        "bottleneck": bottleneck.paragraph(parts["traffic"]) if "traffic" in parts else "",
    }


def _pictures(results: Results, sizes: tuple[int, int, int], docs: Path) -> dict[str, str]:
    def picture(name: str, description: str, svg: str) -> str:
        (docs / name).write_text(svg)
        return f"![{description}]({name})"

    groups = {}
    for title, cells in (
        ("Ingested", _cells(STANDARD, sizes[2])),
        ("From raw files", _cells(STANDARD, sizes[2], "raw")),
        ("Untuned inputs, ingested", _cells(UNTUNED, plan.untuned_rows(sizes))),
    ):
        leads = [(plan.WORKLOADS[cell.workload].title, tables.lead(results, cell)) for cell in cells]
        if measured := [(name, lead) for name, lead in leads if lead]:
            groups[f"{title}, {tables.size(cells[0].rows)} rows"] = measured
    regions = {"lead-chart": "", "scaling-chart": ""}
    if groups:
        regions["lead-chart"] = picture("performance-lead.svg", "The lead over the fastest peer", charts.leads(groups))
    if scaling := results.parts.get("scaling"):
        svg = charts.figure6(scaling["waiting"])
        regions["scaling-chart"] = picture("performance-scaling.svg", "Makespan by workers and data size", svg)
    return regions
