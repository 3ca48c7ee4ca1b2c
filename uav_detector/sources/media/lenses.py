"""A photo's camera model from its tags, and the zoom rule that photos and video share."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from PIL.ExifTags import Base

from uav_detector.core.arrays import Array
from uav_detector.core.modality import Modality
from uav_detector.geo.camera import CameraModel
from uav_detector.geo.capture import FILM_DIAGONAL, compute_sensor_diagonal
from uav_detector.sources.media.fields import parse_number
from uav_detector.sources.media.raw_tags import RawTags

# The 35 mm focal lengths of DJI's fixed lenses.
_FIXED_FOCAL_LENGTHS = (20, 22, 24, 28, 40, 52, 58, 70, 161, 162, 166, 168)
# In degrees on the diagonal. A wider lens is a fisheye, which a focal length does not describe.
_MIN_FIELD_OF_VIEW, _MAX_FIELD_OF_VIEW = 0.2, {"infrared": 105.0, "visible": 121.0}
# A calibration further than this from the nominal focal length is for another lens or zoom.
_MAX_CALIBRATION_DIFFERENCE = 0.2
_MILLIMETRES_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}  # by FocalPlaneResolutionUnit
# Thermal cameras whose tags lack it, by model: sensor width, and focal length, in millimetres.
_THERMAL_CAMERAS = {
    "MAVIC2-ENTERPRISE-ADVANCED": (7.68, 8.64),
    "X2 Narrow": (3.84, 9.1),
    **dict.fromkeys(("XT709", "XL709", "XL715", "Boson 640"), (7.68, None)),
}
_TAU_MODELS, _TAU_PIXEL_PITCH, _TAU_WIDTHS = ("FLIR", "XT S", "XT2"), 0.017, (640, 336)


class _InvalidTagError(ValueError):
    """Its message names the tag."""


def apply_zoom(
    focal_length: float, zoom: float, is_included: bool, unzoomed: Iterable[float] = ()
) -> float:
    """Return the 35 mm focal length including digital zoom, which some cameras include already.

    The interpretation that gives a known lens is chosen, from DJI's and those in `unzoomed`.
    `is_included` decides if both do, or neither.
    """
    lenses = (*_FIXED_FOCAL_LENGTHS, *unzoomed)
    matches_as_written, matches_without_zoom = (
        any(math.isclose(value, lens, rel_tol=0.007) for lens in lenses)
        for value in (focal_length, focal_length / zoom)
    )
    if matches_as_written != matches_without_zoom:
        is_included = matches_without_zoom
    return focal_length if is_included else focal_length * zoom


def read_zoom(tags: RawTags) -> float:
    return tags.get_exif_number(Base.DigitalZoomRatio, 1, 200) or 1.0


def read_camera_model(tags: RawTags, modality: Modality) -> CameraModel | None:
    """Return the model for the image as displayed, or None with a rejection in `tags.fields`."""
    try:
        nominal = _find_plausible_model(tags, modality, _NOMINAL_READERS)
        calibrated = _find_plausible_model(tags, modality, _CALIBRATION_READERS)
    except _InvalidTagError as error:
        tags.fields.rejections["lens"] = str(error)
        return None
    if nominal and calibrated:
        difference = abs(calibrated.matrix[0, 0] / nominal.matrix[0, 0] - 1)
        calibrated = calibrated if difference < _MAX_CALIBRATION_DIFFERENCE else None
    camera_model = calibrated or nominal
    if camera_model is None or tags.orientation == 1:
        return camera_model
    # The radial distortion terms are the same in every orientation.
    width, height = tags.size if tags.orientation < 5 else tags.size[::-1]
    rotated = CameraModel.from_focal_length(width, height, camera_model.matrix[0, 0])
    radial_terms = np.array([1, 1, 0, 0, 1])[: len(camera_model.distortion)]
    return replace(rotated, distortion=camera_model.distortion * radial_terms)


_Reader = Callable[[RawTags, Modality], CameraModel | None]


def _find_plausible_model(
    tags: RawTags, modality: Modality, readers: dict[str, _Reader]
) -> CameraModel | None:
    for tag, read_model in readers.items():
        if camera_model := read_model(tags, modality):
            degrees = camera_model.diagonal_field_of_view
            if _MIN_FIELD_OF_VIEW <= degrees <= _MAX_FIELD_OF_VIEW[modality]:
                return camera_model
            reason = f"{tag} gives a field of view of {degrees:.0f} degrees, which is implausible"
            tags.fields.rejections.setdefault("lens", reason)
    return None


def _build_zoomed_model(tags: RawTags, focal_pixels: float) -> CameraModel:
    return CameraModel.from_focal_length(*tags.size, focal_pixels * read_zoom(tags))


def _read_equivalent_focal_length(tags: RawTags, _: Modality) -> CameraModel | None:
    if not (focal_length := tags.get_exif_number(Base.FocalLengthIn35mmFilm, 1, 20_000)):
        return None
    diagonals = apply_zoom(focal_length, read_zoom(tags), is_included=False) / FILM_DIAGONAL
    return CameraModel.from_focal_length(
        *tags.size, diagonals * compute_sensor_diagonal(*tags.size)
    )


def _read_field_of_view(tags: RawTags, _: Modality) -> CameraModel | None:
    degrees = tags.get_xmp_number("CameraHorizontalFOV", 0.1, 179)
    return CameraModel.from_field_of_view(*tags.size, degrees) if degrees else None


def _read_true_focal_length(tags: RawTags, _: Modality) -> CameraModel | None:
    focal_length = tags.get_exif_number(Base.FocalLength, 0.1, 5000)
    density = _read_pixel_density(tags)
    return _build_zoomed_model(tags, focal_length * density) if focal_length and density else None


def _read_pixel_density(tags: RawTags) -> float | None:
    """Return the stored image's pixels per millimetre of the sensor."""
    across = tags.get_exif_number(Base.FocalPlaneXResolution, 1, 1e7)
    down = tags.get_exif_number(Base.FocalPlaneYResolution, 1, 1e7)
    unit = _MILLIMETRES_PER_UNIT.get(tags.exif.get(Base.FocalPlaneResolutionUnit, 2))
    if not (across and unit):
        return None
    width, height = tags.size
    # Square pixels have one density. Values in the image's aspect ratio are the sensor's size.
    if down and across != down and math.isclose(across / down, width / height, rel_tol=0.02):
        return width / (across * unit)
    return across / unit * width / (tags.get_exif_number(Base.ExifImageWidth, 1, 1e5) or width)


def _read_known_thermal_camera(tags: RawTags, modality: Modality) -> CameraModel | None:
    sensor_width, default_focal_length = _THERMAL_CAMERAS.get(tags.model, (None, None))
    if tags.model in _TAU_MODELS and tags.size[0] in _TAU_WIDTHS:
        sensor_width = tags.size[0] * _TAU_PIXEL_PITCH
    focal_length = tags.get_exif_number(Base.FocalLength, 0.1, 5000) or default_focal_length
    if modality != "infrared" or not (sensor_width and focal_length):
        return None
    return _build_zoomed_model(tags, focal_length / sensor_width * tags.size[0])


def _read_dji_calibration(tags: RawTags, _: Modality) -> CameraModel | None:
    """In sensor pixels. The nominal optical centre gives the sensor's width."""
    centre = tags.get_xmp_number("CalibratedOpticalCenterX", 1, 1e5)
    width = 2 * centre if centre else tags.get_exif_number(Base.ExifImageWidth, 1, 1e5)
    focal_pixels = tags.get_xmp_number("CalibratedFocalLength", 50, 1e6)
    scale = tags.size[0] / (width or tags.size[0])
    text = tags.get_xmp_text("DewarpData")
    if not (text and tags.get_xmp_text("DewarpFlag") == "0"):  # 1 is a rectified image
        return _build_zoomed_model(tags, focal_pixels * scale) if focal_pixels else None
    focal_x, focal_y, offset_x, offset_y, *distortion = _parse_numbers(
        "DewarpData", text.rpartition(";")[2], 9
    )
    scale *= read_zoom(tags)
    matrix = np.array([[focal_x, 0, offset_x], [0, focal_y, offset_y], [0, 0, 1 / scale]]) * scale
    matrix[:2, 2] += np.divide(tags.size, 2)
    return _validate_calibration("DewarpData", tags, matrix, distortion)


def _read_skydio_calibration(tags: RawTags, modality: Modality) -> CameraModel | None:
    """A thermal photo carries the colour camera's calibration."""
    focal_pixels = tags.get_xmp_number("CalibratedFocalLength/X", 50, 1e6)
    centre = tags.get_xmp_number("CalibratedOpticalCenter/X", 1, 1e5)
    if modality != "visible" or not (focal_pixels and centre):
        return None
    return _build_zoomed_model(tags, focal_pixels * tags.size[0] / (2 * centre))


def _read_pix4d_calibration(tags: RawTags, _: Modality) -> CameraModel | None:
    if tags.get_xmp_text("Camera:ModelType") == "fisheye":
        raise _InvalidTagError("Camera:ModelType is fisheye, which is not supported")
    focal_length = tags.get_xmp_number("Camera:PerspectiveFocalLength", 0.1, 5000)
    names = ("Camera:PrincipalPoint", "Camera:PerspectiveDistortion")
    (centre, terms), density = map(tags.get_xmp_text, names), _read_pixel_density(tags)
    if not (focal_length and density and centre and terms) or read_zoom(tags) > 1:
        return None
    centre_x, centre_y = _parse_numbers(names[0], centre, 2)
    k1, k2, k3, p1, p2 = _parse_numbers(names[1], terms, 5)
    matrix = np.array([[focal_length, 0, centre_x], [0, focal_length, centre_y], [0, 0, 1]])
    matrix[:2] *= density
    return _validate_calibration(" or ".join(names), tags, matrix, [k1, k2, p1, p2, k3])


def _parse_numbers(tag: str, text: str, count: int) -> list[float]:
    values = [parse_number(item, -1e6, 1e6) for item in text.strip(",").split(",")]
    if len(values) != count or None in values:
        raise _InvalidTagError(f"{tag} must hold {count} numbers, got {text[:40]!r}")
    return [value or 0.0 for value in values]


def _validate_calibration(
    tag: str, tags: RawTags, matrix: Array, distortion: list[float]
) -> CameraModel | None:
    camera_model = CameraModel(*tags.size, matrix, np.array(distortion))
    if not camera_model.is_calibrated:
        return None
    # The midpoints of the left and top edges must have rays.
    edges = np.array([[0, tags.size[1] / 2], [tags.size[0] / 2, 0]])
    is_centred = np.abs(matrix[:2, 2] / tags.size - 0.5).max() < 0.1
    is_square = math.isclose(matrix[0, 0], matrix[1, 1], rel_tol=0.05)
    if not (is_centred and is_square and np.isfinite(camera_model.compute_rays(edges)).all()):
        raise _InvalidTagError(f"{tag} does not describe a lens for {tags.size} pixels")
    return camera_model


_NOMINAL_READERS: dict[str, _Reader] = {
    "FocalLengthIn35mmFilm": _read_equivalent_focal_length,
    "CameraHorizontalFOV": _read_field_of_view,
    "FocalLength with FocalPlaneXResolution": _read_true_focal_length,
    "FocalLength": _read_known_thermal_camera,
}
_CALIBRATION_READERS: dict[str, _Reader] = {
    "DewarpData or CalibratedFocalLength": _read_dji_calibration,
    "CalibratedFocalLength": _read_skydio_calibration,
    "Camera:PerspectiveFocalLength": _read_pix4d_calibration,
}
