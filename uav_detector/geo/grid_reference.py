"""MGRS grid references."""

import utm

_COLUMNS, _ROWS = "ABCDEFGHJKLMNPQRSTUVWXYZ", "ABCDEFGHJKLMNPQRSTUV"


def format_mgrs(latitude: float, longitude: float) -> str:
    """To the metre; empty near the poles, which have another grid."""
    if not -80 <= latitude <= 84:
        return ""
    east, north, zone, band = utm.from_latlon(latitude, (longitude + 180) % 360 - 180)
    (column, east), (row, north) = divmod(int(east), 100_000), divmod(int(north), 100_000)
    square = _COLUMNS[(zone - 1) % 3 * 8 + column - 1] + _ROWS[(row + 5 * (zone % 2 == 0)) % 20]
    return f"{zone}{band} {square} {east:05d} {north:05d}"
