"""A photo's EXIF and XMP, before interpretation."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, Base

from uav_detector.imaging.radiometric import has_counts
from uav_detector.sources.media.fields import FieldReader, parse_number
from uav_detector.sources.media.xmp import Xmp

# Other makers use Pix4D's short property names under a namespace URI of their own.
PIX4D_NAMESPACE = r"(?i)pix4d|^camera|autel|/camera/"


class RawTags:
    """Damaged EXIF counts as absent, and sets `error`."""

    def __init__(self, path: Path) -> None:
        self.exif: dict[int, Any] = {}
        self.gps: dict[int, Any] = {}
        self.size, self.has_counts = (1, 1), False  # the size as stored, before any rotation
        packets, exif_error = [], "the EXIF is damaged"
        with suppress(Exception), warnings.catch_warnings():  # Pillow's errors share no base
            warnings.simplefilter("ignore")
            with Image.open(path) as file:
                segments = getattr(file, "applist", [])
                self.size, self.has_counts = file.size, has_counts(segments, file.size)
                packets += [data for _, data in segments if data.startswith(b"http://ns.adobe")]
                packets += [] if packets else [file.info.get("xmp")]
                directory = file.getexif()
                self.exif = {**directory, **directory.get_ifd(IFD.Exif)}
                self.gps, exif_error = dict(directory.get_ifd(IFD.GPSInfo)), ""
        packets.append(self.exif.get(Base.XMLPacket))  # TIFF files, and the Zenmuse XT2
        packets = [packet.encode() if isinstance(packet, str) else packet for packet in packets]
        self.xmp = Xmp(packet for packet in packets if isinstance(packet, bytes))
        self.error = self.xmp.error or exif_error
        self.make, self.model = self.get_exif_text(Base.Make), self.get_exif_text(Base.Model)
        self.fields = FieldReader(self.get_xmp_text)

    @property
    def orientation(self) -> int:
        return int(self.get_exif_number(Base.Orientation, 1, 8) or 1)

    def get_exif_text(self, tag: int) -> str:
        return str(self.exif.get(tag, "")).strip("\0 ")

    def get_exif_number(self, tag: int, low: float, high: float) -> float | None:
        return parse_number(self.exif.get(tag), low, high)

    def get_xmp_text(self, name: str) -> str | None:
        """`Camera:Name` is looked up in Pix4D's namespace, and a bare name in every namespace."""
        prefix, _, local_name = name.rpartition(":")
        return self.xmp.get_text(local_name, PIX4D_NAMESPACE if prefix else "")

    def get_xmp_number(self, name: str, low: float, high: float) -> float | None:
        return parse_number(self.get_xmp_text(name), low, high)
