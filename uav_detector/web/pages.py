"""The pages of `serve`, which extend the report's templates."""

from typing import Any

from jinja2 import FileSystemLoader

from uav_detector.report.page import render_report
from uav_detector.report.rendering import render_page
from uav_detector.web.incident_store import IncidentStore
from uav_detector.web.listener import TEMPLATE_DIRECTORY

LINKS = {"/": "Flights", "/review": "Review", "/photos": "Photos", "/live": "Live"}
_LOADER = FileSystemLoader(TEMPLATE_DIRECTORY)


def render_console_page(template: str, path: str, **values: Any) -> str:
    return render_page(template, _LOADER, links=LINKS, current_path=path, **values)


def render_review_page(store: IncidentStore) -> str:
    version, incident = store.content_version, store.get_incident()  # the version is read first
    return render_report(
        incident.build_report(),
        template="console_review.html",
        loader=_LOADER,
        links=LINKS,
        current_path="/review",
        incident_id=incident.id,
        content_version=version,
    )
