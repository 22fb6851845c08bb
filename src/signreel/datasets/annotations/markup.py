"""Takes the tags, style codes and entities out of a subtitle's text, and leaves what only looks like them.

Glosses are full of angle brackets, as in `IX<3>` and `IX<b>`, so no HTML parser can be used.
"""

import html
import re
from html.entities import html5

_STYLE_TAGS = frozenset("b big c em font i lang p rb ruby s small span strike strong sub sup u v".split())
_TAG = re.compile(r"<(?:(?P<slash>/) ?)?(?P<name>[A-Za-z][\w:-]*+)(?P<rest>[^<>]*+)>")
_ATTRIBUTE = re.compile(r"""\s+[\w:-]+\s*=\s*["'#]""")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*+)?[ \t]([^<>]*+)>")
_WORD_TIME = re.compile(r"<(?:\d+:)?\d+:\d\d[.,]\d+>")

# HTML's line breaks and paragraphs, and the hard and soft breaks of ASS.
_BREAK = re.compile(r"(?i:</?br\b[^<>\w]*+>|</(?:p|div)>)|\\[Nn]")
_HIDDEN = re.compile(
    r"""
    <r[tp](?:\.[^<>]*+)?>[^<]*+             # how the ruby before it is pronounced
    | <!--[^<>]*-->
    | \{[^{}]*?\\p[1-9][^{}]*+\}[^{]*+      # an ASS drawing, up to the code that ends it
    | \{[*=\d]*+\\[^{}]*+\}                 # ASS override codes
    | \{(?:[Yy]:[bius, ]+|[Cc]:\$\w{6})\}   # MicroDVD's styles and colours
    """,
    re.VERBOSE,
)
_BRACED_STYLE = re.compile(r"\{(/?[biu])\}")

# HTML also reads some names that have no semicolon, and so finds ® in "law&regulation".
_ENTITY = re.compile(r"&(?:#\d{1,7}\b;?|#[xX][0-9A-Fa-f]{1,6}\b;?|(?P<name>\w+;)|(?:amp|lt|gt|quot|nbsp)\b)")


def _character(entity: re.Match[str]) -> str:
    if entity["name"]:
        return html5.get(entity["name"], entity[0])
    return html.unescape(entity[0])


def _has_tag_form(tag: re.Match[str]) -> bool:
    """Say whether what follows the name is nothing, a class, an attribute, or the words that WebVTT allows."""
    rest = tag["rest"].rstrip()
    return not rest or rest.startswith(".") or "=" in rest or tag["name"].lower() in ("v", "lang")


def _tag_names(text: str) -> set[str]:
    """Return the names that a cue evidently uses for tags. `IX<b>` alone is a gloss, and `r<b>e</b>d` is markup."""
    names = set()
    for tag in filter(_has_tag_form, _TAG.finditer(text)):
        name = tag["name"].lower()
        follows_word = text[tag.start() - 1 : tag.start()].isalnum()
        has_class = tag["rest"].startswith(".")
        if tag["slash"] or (name in _STYLE_TAGS and (has_class or not follows_word)):
            names.add(name)
    return names


def _is_markup(tag: re.Match[str], names: set[str]) -> bool:
    if tag["rest"].strip() == "/" or _ATTRIBUTE.match(tag["rest"]):
        return True
    return tag["name"].lower() in names and _has_tag_form(tag)


def marked_lines(text: str) -> list[str]:
    """Return a cue's lines without their tags and codes. They still have their entities and the times of words."""
    names = _tag_names(text)
    text = _HIDDEN.sub("", text)
    if "{/" in text:
        text = _BRACED_STYLE.sub("", text)
    text = _BREAK.sub("\n", text).replace("\\h", " ")
    return _TAG.sub(lambda tag: "" if _is_markup(tag, names) else tag[0], text).split("\n")


def has_word_times(line: str) -> bool:
    """Say whether a line tells when its words appear, as the new line of an automatic caption does."""
    return bool(_WORD_TIME.search(line))


def plain(line: str) -> str:
    """Return one of `marked_lines` as the text that a viewer reads."""
    return _ENTITY.sub(_character, _WORD_TIME.sub("", line))


def voices(text: str) -> list[str]:
    """Return the names in a cue's WebVTT voice tags."""
    found = _VOICE.findall(text)
    return [plain(name) for name in found] if found and "v" in _tag_names(text) else []
