"""Photos and videos as a drone writes them, of drawn ground with white rectangles on it."""

import io
import math
from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
import pymap3d
from PIL import ExifTags, Image

HOME, HEIGHT, FOCAL_LENGTH = (-41.3, 174.8, 0.0), 50.0, 40
PEOPLE = [(30.0, 48.0), (52.0, 63.0)]
_FOCAL = FOCAL_LENGTH / 43.267 * math.hypot(640, 512)
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "drone-dji": "http://www.dji.com/drone-dji/1.0/",
    "drone": "http://www.dji.com/drone-dji/1.0/",
    "drone-skydio": "https://www.skydio.com/drone-skydio/1.0/",
    "drone-parrot": "http://www.parrot.com/drone-parrot/1.0/",
    "Camera": "http://pix4d.com/camera/1.0/",
    "sensefly": "http://ns.sensefly.com/sensefly/1.0/",
    "FLIR": "http://ns.flir.com/xmp/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
}


@cache
def _create_ground():
    noise = np.random.default_rng(0).random((300, 300), np.float32)
    return (40 + 90 * cv2.resize(noise, (1500, 1500), interpolation=cv2.INTER_CUBIC)).astype("u1")


def render_image(east, north, yaw, zoom=1.0):
    """Straight down, with its top toward `yaw` degrees from north."""
    sin, cos = math.sin(math.radians(yaw)), math.cos(math.radians(yaw))
    linear = np.array([[cos, -sin], [-sin, -cos]]) * zoom * _FOCAL / HEIGHT
    shift = np.array([320, 256]) - linear @ (east, north)
    image = cv2.warpAffine(
        _create_ground(), np.c_[linear / 10, shift], (640, 512), borderMode=cv2.BORDER_REFLECT
    )
    for x, y in (PEOPLE @ linear.T + shift).round().astype(int).tolist():
        if 12 < x < 628 and 12 < y < 500:
            image[y - 9 : y + 9, x - 5 : x + 5] = 255
    return image


def to_geodetic(east, north):
    return tuple(map(float, pymap3d.enu2geodetic(east, north, 0, *HOME)[:2]))


def measure_errors(sightings):
    """Metres from each person to the sightings, which must be one each."""
    positions = [pymap3d.geodetic2enu(s.latitude, s.longitude, 0, *HOME)[:2] for s in sightings]
    assert len(positions) == len(PEOPLE)
    return [min(math.dist(person, position) for position in positions) for person in PEOPLE]


def build_xmp(attributes, elements=""):
    """`attributes` are by prefixed name, and `elements` is XML."""
    namespaces = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in _NAMESPACES.items())
    values = " ".join(f'{name}="{value}"' for name, value in attributes.items())
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {namespaces}>'
        f"<rdf:Description {values}>{elements}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def write_photo(path, second, east, north, yaw, tagged=None, radiometric=False, off=(0, 0)):
    """`tagged` replaces XMP values, or removes them with None. `off` is its fix's error."""
    latitude, longitude = to_geodetic(east + off[0], north + off[1])
    exif, image = Image.Exif(), render_image(east, north, yaw)
    exif[0x8769] = {
        0x9003: f"2024:05:23 07:{second // 60:02d}:{second % 60:02d}",
        0xA405: FOCAL_LENGTH,
    }
    exif[0x8825] = {1: "S", 2: _split_degrees(-latitude), 3: "E", 4: _split_degrees(longitude)}
    values = {"RelativeAltitude": HEIGHT, "GimbalYawDegree": yaw, "GimbalPitchDegree": -90}
    values = {k: v for k, v in (values | (tagged or {})).items() if v is not None}
    xmp = build_xmp({f"drone-dji:{name}": value for name, value in values.items()})
    segments = [(0xE1, _XMP_PREFIX + xmp)]
    if radiometric:  # the image that it shows is blank
        counts, image = (image.astype("<u2") * 8 + 15_000).tobytes(), image * 0
        segments += [(0xE3, counts[at : at + 65_532]) for at in range(0, len(counts), 65_532)]
    return _write_jpeg(path, image, exif, segments)


def write_survey(directory, suffix="_T", wrong=0, off=(0, 0), **options):
    """East along one strip and back along the next, whose tags may be `wrong` and `off`."""
    for index in range(12):
        back = index >= 6
        east, north, yaw = (20 + 9 * (11 - index), 62, -90) if back else (20 + 9 * index, 48, 90)
        faults = {"tagged": {"GimbalYawDegree": yaw + wrong}, "off": off} if back else {}
        path = directory / f"DJI_{index:04d}{suffix}.JPG"
        write_photo(path, 3 * index, east, north, yaw, **faults | options)
    return directory


def write_video(path, seconds=7, gimbal=True):
    """Flying east at 10 m/s and 30 frames per second. It zooms in after 3 s."""
    cues = []
    with av.open(str(path), "w") as file:
        options = {"preset": "ultrafast", "x264-params": "keyint=15:bframes=2:scenecut=0"}
        stream = file.add_stream("libx264", 30, options=options, width=640, height=512)
        for index in range(30 * seconds):
            east, zoom = 5 + index / 3, 1 + 0.25 * (index > 90)
            frame = av.VideoFrame.from_ndarray(render_image(east, 55, 90, zoom), "gray")
            frame.pts, frame.time_base = index, Fraction(1, 30)
            file.mux(stream.encode(frame))
            latitude, longitude = to_geodetic(east, 55)
            start = f"00:00:{index // 30:02d},{round(index % 30 * 1000 / 30):03d}"
            cues.append(
                f"{index + 1}\n{start} --> {start}\n2024-05-23 07:00:{start[6:]}\n"
                f"[focal_len: {FOCAL_LENGTH}.00] [dzoom_ratio: {zoom:.2f}], "
                f"[latitude: {latitude:.6f}] [longitude: {longitude:.6f}] "
                f"[rel_alt: {HEIGHT} abs_alt: 312.000]"
                + " [gb_yaw: 90.0 gb_pitch: -90.0 gb_roll: 0.0]"
                * gimbal
            )
        file.mux(stream.encode())
    path.with_suffix(".SRT").write_text("\n\n".join(cues) + "\n")
    return path


def _split_degrees(angle):
    return (float(int(angle)), float(int(angle * 60 % 60)), round(angle * 3600 % 60, 4))


def write_tagged_photo(path, xmp=None, exif=None, gps=None, image=None, segments=(), elements=""):
    """A small JPEG at HOME. `exif` and `gps` are by Pillow's tag names; None removes a GPS tag."""
    tags, position = Image.Exif(), {"GPSLatitudeRef": "S", "GPSLongitudeRef": "E"}
    position |= {"GPSLatitude": _split_degrees(-HOME[0]), "GPSLongitude": _split_degrees(HOME[1])}
    values = {ExifTags.Base[name].value: value for name, value in (exif or {}).items()}
    tags.update({tag: value for tag, value in values.items() if tag < 700})
    tags[ExifTags.IFD.Exif] = {tag: value for tag, value in values.items() if tag >= 700}
    tags[ExifTags.IFD.GPSInfo] = {
        ExifTags.GPS[name].value: value for name, value in (position | (gps or {})).items() if value
    }
    packet = xmp if isinstance(xmp, bytes) else build_xmp(xmp or {}, elements)
    image = np.full((64, 80), 90, np.uint8) if image is None else image
    return _write_jpeg(path, image, tags, [(0xE1, _XMP_PREFIX + packet), *segments])


def _write_jpeg(path, image, exif, segments):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", exif=exif, quality=95)
    extra = b"".join(bytes([255, m]) + (len(d) + 2).to_bytes(2, "big") + d for m, d in segments)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(file.getvalue()[:2] + extra + file.getvalue()[2:])
    return path
