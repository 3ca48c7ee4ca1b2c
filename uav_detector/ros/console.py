"""Starts the live console, with a token that persists across restarts."""

from collections.abc import Iterable
from dataclasses import dataclass

from rclpy.node import Node

from uav_detector.core.options import check_options, define_option
from uav_detector.ros.home import get_state_directory
from uav_detector.sightings.sighting import Sighting
from uav_detector.web.access import LOOPBACK_HOST, create_token, format_qr_code, is_loopback
from uav_detector.web.live_console import LiveConsole


@dataclass(frozen=True)
class ConsoleSettings:
    console_port: int = define_option(0, "TCP port of the live page; 0 is off.", (0, 65535))
    console_host: str = define_option(
        LOOPBACK_HOST, "Address of the live page; 0.0.0.0 shares it, with a token."
    )

    def __post_init__(self) -> None:
        check_options(self)


def start_console(
    node: Node, settings: ConsoleSettings, resumed: Iterable[Sighting]
) -> LiveConsole:
    token = "" if is_loopback(settings.console_host) else load_token()
    title = node.get_fully_qualified_name().lstrip("/")
    console = LiveConsole(settings.console_port, settings.console_host, token, title, resumed)
    # The log is published on /rosout, so the token goes only to the terminal.
    for url in console.urls:
        node.get_logger().info(f"the live page is at {url.partition('?')[0]}")
        if token:
            print(f"{url}\n{format_qr_code(url)}", flush=True)
    return console


def load_token() -> str:
    """Create the token on first use. Only the user can read its file."""
    path = get_state_directory() / "console-token"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    if not (token := path.read_text("utf-8-sig").strip()):
        path.write_text(token := create_token())
    return token
