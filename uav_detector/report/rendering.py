"""The template environment that the report and the console share."""

import base64
import hashlib
from collections.abc import Iterable
from functools import lru_cache
from importlib.resources import files
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined

from uav_detector import __version__
from uav_detector.core.arrays import Array
from uav_detector.core.text import format_utc
from uav_detector.report import charts
from uav_detector.sightings.times import is_known_time

_SCRIPTS = (
    *("viewport.js", "map.js", "viewer.js", "review_log.js", "review_session.js"),
    *("exports.js", "cards.js", "image_dialog.js", "review.js"),
)
_START_SCRIPT = "startReview(createLocalStore);\n"


def read_script() -> str:
    """Return the review script. It only defines functions, such as `startReview`."""
    return "".join(map(_read_template, _SCRIPTS))


def read_stylesheet() -> str:
    return _read_template("style.css")


def render_page(template: str, loader: BaseLoader | None = None, **values: Any) -> str:
    """`loader` adds templates, which may extend those of this package."""
    html = _create_environment(loader).get_template(template).render(values)
    # Undecodable bytes in a file name are surrogates, which UTF-8 cannot encode.
    return html.encode(errors="replace").decode()


@lru_cache(maxsize=4)  # an environment caches its compiled templates
def _create_environment(loader: BaseLoader | None) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(__package__), *filter(None, [loader])]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # constant folding costs more than it saves in one rendering
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = read_script() + _START_SCRIPT
    environment.globals.update(
        version=__version__,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        build_precision_recall_chart=charts.build_precision_recall_chart,
        format_interval=format_interval,
        get_band_colour=charts.get_band_colour,
        build_time_charts=charts.build_time_charts,
    )
    environment.filters.update(
        jpeg=format_jpeg_url,
        score=lambda percent: "\N{EN DASH}" if percent is None else f"{percent:.1f}",
        percent=lambda fraction: f"{fraction:.0%}",
        svg_path=_format_svg_path,
        utc=format_time,
        grouped=lambda number: f"{number:,.0f}",
        display_name=charts.get_display_name,
        area=_format_area,
    )
    return environment


def format_jpeg_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def format_time(seconds: float | None) -> str:
    if seconds is None or not is_known_time(seconds):
        return "time unknown"
    return f"{format_utc(seconds)[:19].replace('T', ' ')} UTC"


def format_interval(start: float, end: float) -> str:
    start_text, end_text = format_time(start), format_time(end)
    if start_text == end_text:
        return start_text
    return f"{start_text.removesuffix(' UTC')} to {end_text.removeprefix(start_text[:11])}"


def _format_area(square_metres: float) -> str:
    if square_metres < 1000:
        return f"{square_metres:.0f}\N{NO-BREAK SPACE}m²"
    return f"{square_metres / 10_000:,.2f}\N{NO-BREAK SPACE}ha"


def _format_svg_path(lines: Iterable[Array], is_closed: bool = True) -> str:
    """Negates y, which points north on a map and down in SVG."""
    return "".join(
        "M" + "L".join(f"{x:.2f} {-y:.2f}" for x, y in line.tolist()) + "Z" * is_closed
        for line in lines
    )


def _read_template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")
