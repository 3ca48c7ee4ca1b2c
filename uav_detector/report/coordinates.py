"""A position in each notation that search teams use."""

import utm

from uav_detector.geo.grid_reference import format_mgrs


def format_coordinates(latitude: float, longitude: float) -> dict[str, str]:
    """Return the text by notation. UTM and MGRS are omitted in the polar regions."""
    longitude = (longitude + 180) % 360 - 180
    notations = {
        "DD": f"{latitude:.6f}, {longitude:.6f}",
        "DDM": f"{_format_minutes(latitude, 'NS')} {_format_minutes(longitude, 'EW')}",
    }
    if mgrs := format_mgrs(latitude, longitude):
        easting, northing, zone, band = utm.from_latlon(latitude, longitude)
        notations |= {"UTM": f"{zone}{band} {int(easting)}E {int(northing)}N", "MGRS": mgrs}
    return notations


def _format_minutes(angle: float, hemispheres: str) -> str:
    # Round before dividing, so that 59.9996 minutes carries into the degrees.
    degrees, thousandths = divmod(round(abs(angle) * 60_000), 60_000)
    return f"{degrees}°{thousandths / 1000:06.3f}'{hemispheres[angle < 0]}"
