"""Camera poses from telemetry, photo tags and subtitles."""
