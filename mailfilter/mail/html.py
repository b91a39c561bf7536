"""HTML to what a reader sees, what is hidden from them, and the links."""

import re
from itertools import islice
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

MAX_TAGS = 3000  # the parser is quadratic in depth
MAX_LINKS = 20
_MAX_SUSPECTS = 100
_MAX_RELATIVES = 30

# HTML5 reopens each unclosed formatting element in every later block, which hostile mail turns into
# gigabytes. Under another name, such as <x-b>, they are ordinary inline elements.
_FORMATTING = r"(?=(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/>])"
_OPENS_FORMATTING = re.compile("<" + _FORMATTING, re.IGNORECASE)
_CLOSES_FORMATTING = re.compile("</" + _FORMATTING, re.IGNORECASE)
_BLOCK = re.compile(r"<(?=/?(?:p|br|div|t[dhr]|li|h[1-6r]|table|center|blockquote|option)[\s/>])", re.IGNORECASE)
_TAG = re.compile(r"<[a-zA-Z!][^<>]{0,80}")

_SUSPECTS = "[style],[hidden],[color]"
_WHITE = r"(?:#f[a-f]f[a-f]f[a-f]\b|#fff\b|white\b|rgb\(25\d,25\d,25\d\))"
_UNSEEN = re.compile(r"display:none|visibility:hidden|opacity:0(?![.\d])|(?:left|text-indent):-\d{4}")
_TINY = re.compile(r"font-size:(?:0(?![.\d])|[01](?:\.\d+)?p[xt])")
_WHITE_INK = re.compile(rf"(?<![\w-])color:{_WHITE}")
_BACKGROUND = re.compile(rf"background(?:-color|-image)?:(?!{_WHITE}|$)")


class Page(NamedTuple):
    text: str
    hidden: str
    markup: str
    links: list[tuple[str, str]]


def read_html(source: str) -> Page:
    if source.count("<") > MAX_TAGS:
        source = "<".join(source.split("<", MAX_TAGS)[:-1])
    markup = " ".join(dict.fromkeys(_TAG.findall(source, 0, 4000)))
    source = _CLOSES_FORMATTING.sub("</x-", _OPENS_FORMATTING.sub("<x-", _BLOCK.sub(" <", source)))
    tree = LexborHTMLParser(source)
    tree.strip_tags(["script", "style", "title"])
    body = tree.body
    if body is None:
        return Page("", "", markup, [])
    links = [(node.attrs.sget("href"), node.text()) for node in body.css("x-a[href]")[:MAX_LINKS]]
    hidden: list[str] = []
    for node in reversed(body.css(_SUSPECTS)):  # inner ones first, so that none is met after its removal
        if len(hidden) < _MAX_SUSPECTS and node.tag != "body" and _is_hidden(node):
            hidden.append(node.text())
            node.remove()
    return Page(body.text(), " ".join(reversed(hidden)), markup, links)


def _is_hidden(node: LexborNode) -> bool:
    attributes = node.attributes
    style = f"{attributes.get('style') or ''};color:{attributes.get('color') or ''}".lower().replace(" ", "")
    if "hidden" in attributes or _UNSEEN.search(style):
        return True
    # Size and colour are inherited, and layouts often set them on a box whose content sets them again.
    if _TINY.search(style):
        return not _sets_again(node, "size")
    return bool(_WHITE_INK.search(style)) and not _sets_again(node, "color") and not _has_background(node)


def _sets_again(node: LexborNode, name: str) -> bool:
    return any(name in str(inner.attributes).lower() for inner in islice(node.traverse(), 1, _MAX_RELATIVES))


def _has_background(node: LexborNode | None) -> bool:
    for _ in range(_MAX_RELATIVES):
        if node is None or not node.is_element_node:
            return False
        own = node.attributes
        styles = [
            own.get("style") or "",
            *(f"background:{own[key]}" for key in ("bgcolor", "background") if own.get(key)),
        ]
        if any(_BACKGROUND.search(style.lower().replace(" ", "")) for style in styles):
            return True
        node = node.parent
    return True
