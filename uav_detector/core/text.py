"""Text sanitizing and time formatting."""

from datetime import datetime, timezone


def sanitize_text(text: object) -> str:
    """Replace control characters, which terminals interpret and XML forbids, with spaces."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def format_utc(seconds: float) -> str:
    timestamp = datetime.fromtimestamp(seconds, timezone.utc)
    return timestamp.isoformat(timespec="milliseconds").replace("+00:00", "Z")
