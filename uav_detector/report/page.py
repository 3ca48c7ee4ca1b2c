"""report.html: one file that needs no network, and stays readable without its script."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import BaseLoader

from uav_detector.candidates.candidate import Candidate
from uav_detector.candidates.coverage_views import CoverageView
from uav_detector.core.files import write_atomically
from uav_detector.evaluation.assessment import EvaluationResult
from uav_detector.report.assessments import serialize_assessment
from uav_detector.report.flight_record import FlightRecord
from uav_detector.report.item_images import ImageIndex, embed_images
from uav_detector.report.items import Item, build_items, categorize_item
from uav_detector.report.rendering import read_script, read_stylesheet, render_page
from uav_detector.report.site_maps import SiteMap, build_site_maps, compute_view_box
from uav_detector.sightings.review import REJECTED, parse_review
from uav_detector.sightings.sighting import Sighting

__all__ = [
    "Report",
    "read_script",
    "read_stylesheet",
    "render_page",
    "render_report",
    "write_dataset_report",
    "write_report",
]


@dataclass(frozen=True)
class Report:
    name: str  # of the incident
    sightings: Iterable[Sighting]  # in rank order, rejected ones included; iterated once
    review: dict[str, Any]  # the content of the incident's review file
    flights: Sequence[FlightRecord] = ()
    warnings: Sequence[str] = ()
    candidates: Sequence[Candidate] = ()  # in rank order
    coverage_views: Sequence[CoverageView] = ()


def write_report(path: Path, report: Report) -> None:
    write_atomically(path, render_report(report).encode())


def render_report(
    report: Report, template: str = "report.html", loader: BaseLoader | None = None, **values: Any
) -> str:
    """`template` may be one of `loader` that extends report.html, and uses `values`."""
    flights = sorted(report.flights, key=lambda flight: flight.start_time or 0)
    review = parse_review(report.review, "Report.review")
    items = build_items(report.sightings, report.candidates, review, ImageIndex(flights))
    sites = build_site_maps(flights, items, report.coverage_views)
    frames = embed_images(
        image for item in sorted(items, key=_get_image_priority) for image in item.images
    )
    return render_page(
        template,
        loader,
        name=report.name,
        flights=flights,
        warnings=_collect_warnings(report),
        sightings=[item for item in items if not item.candidate],
        candidates=[item for item in items if item.candidate],
        items_by_key={item.key: item for item in items},
        counts=Counter(
            [*map(categorize_item, items), *("disputed" for i in items if i.is_disputed)]
        ),
        sites=sites,
        coverage_total=_sum_coverage(sites),
        compute_view_box=compute_view_box,
        frames=frames,
        data={
            "name": report.name,
            "review": report.review,
            "flights": [{"start_time": flight.start_time} for flight in flights],
            "items": [item.to_json() for item in items],
        },
        **values,
    )


def write_dataset_report(path: Path, summary: dict[str, Any], assessment: EvaluationResult) -> None:
    assessments = [serialize_assessment(assessment)]
    path.write_bytes(render_page("dataset.html", summary=summary, assessments=assessments).encode())


def _get_image_priority(item: Item) -> tuple[bool, bool]:
    """Rejected items come last, so a report that is rewritten has room for further images."""
    return item.decision.verdict == REJECTED, not item.is_person


def _collect_warnings(report: Report) -> list[str]:
    """Skip a flight's warning if the incident's warnings already contain it."""
    warnings = list(report.warnings)
    for flight in report.flights:
        prefix = f"{flight.name}: " if len(report.flights) > 1 else ""
        warnings += [
            prefix + warning
            for warning in flight.summary["warnings"]
            if not any(text.endswith(warning) for text in report.warnings)
        ]
    return warnings


def _sum_coverage(sites: Sequence[SiteMap]) -> dict[str, Any] | None:
    """The mean probability of detection is weighted by area, over the sites that have one."""
    coverages = [site.coverage for site in sites if site.coverage]
    if not coverages:
        return None
    known = [(c.mean_probability, c.seen_area) for c in coverages if c.mean_probability is not None]
    known_area = sum(area for _, area in known)
    return {
        "seen_area": sum(coverage.seen_area for coverage in coverages),
        "probability": sum(p * area for p, area in known) / known_area if known_area else None,
        "hole_count": sum(len(coverage.holes) for coverage in coverages),
        "assumptions": list(dict.fromkeys(text for c in coverages for text in c.assumptions)),
    }
