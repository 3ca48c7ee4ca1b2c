"""XMP properties, whether they are written as attributes or as elements."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_ROOT_START = re.compile(rb"<(\w{1,20}:(?:xmpmeta|xapmeta|RDF))[\s>]")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w{1,8};)")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_MAX_PACKET_BYTES, _MAX_DEPTH = 1 << 20, 12


class Xmp:
    """A property is named without its prefix, and a structure's field as `Structure/Field`."""

    def __init__(self, packets: Iterable[bytes]) -> None:
        self.error = ""  # why a packet could not be parsed
        self._properties: dict[str, dict[str, str]] = {}  # by name, then by namespace URI
        for packet in packets:
            if start := _ROOT_START.search(packet):
                self._parse_packet(packet[start.start() :][:_MAX_PACKET_BYTES], start[1])

    def get_text(self, name: str, namespace_pattern: str = "") -> str | None:
        """Return the value from the first namespace whose URI matches. Commas join an array."""
        values = self._properties.get(name, {})
        return next((values[uri] for uri in values if re.search(namespace_pattern, uri)), None)

    def _parse_packet(self, packet: bytes, root_name: bytes) -> None:
        # Cameras leave padding after the root element, and do not escape the user's text.
        document = b"".join(packet.partition(b"</" + root_name + b">")[:2])
        text = _CONTROL_CHARACTER.sub("", document.decode(errors="replace"))
        try:
            root = ElementTree.fromstring(_BARE_AMPERSAND.sub("&amp;", text))
        except (ParseError, ValueError) as error:
            self.error = f"the XMP is not valid XML: {str(error).partition(':')[0]}"
            return
        for child in root:
            self._add_element(child, "", 0)

    def _add_element(self, element: Element, parent_name: str, depth: int) -> None:
        uri, name = _split_name(element.tag)
        name = parent_name if uri == _RDF else f"{parent_name}/{name}".lstrip("/")
        items = element.findall(f"*/{{{_RDF}}}li") or [element]
        if uri != _RDF:
            self._add_property(name, uri, ",".join((item.text or "").strip() for item in items))
        for attribute, value in element.items():
            attribute_uri, field = _split_name(attribute)
            self._add_property(f"{name}/{field}".lstrip("/"), attribute_uri, value.strip())
        for child in element if depth < _MAX_DEPTH else ():
            self._add_element(child, name, depth + 1)

    def _add_property(self, name: str, uri: str, value: str) -> None:
        if value:
            self._properties.setdefault(name, {}).setdefault(uri, value)


def _split_name(qualified_name: str) -> tuple[str, str]:
    uri, _, name = qualified_name.rpartition("}")
    return uri[1:], name
