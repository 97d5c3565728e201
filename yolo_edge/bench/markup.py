"""HTML and SVG as a tree, so that names are escaped by the serialiser and never by hand."""

from xml.etree.ElementTree import Element, SubElement


def add(parent: Element, tag: str, text: str | None = None, **attributes: str | float) -> Element:
    """An underscore in an attribute's name is a hyphen, and one at its end is dropped."""
    named = {
        name.rstrip("_").replace("_", "-"): value if isinstance(value, str) else f"{value:.5g}"
        for name, value in attributes.items()
    }
    child = SubElement(parent, tag, named)
    child.text = text
    return child
