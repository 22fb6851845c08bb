"""Takes the tags, style codes and entities out of a subtitle's text, and leaves what only looks like them.

Glosses are full of angle brackets, as in `IX<3>` and `IX<b>`, so no HTML parser can be used.
"""

import html
import re
from html.entities import html5

_STYLE_TAGS = frozenset("b big c em font i lang rb ruby s small span strike strong sub sup u v".split())
_TAG = re.compile(r"<(?:(?P<slash>/) ?)?(?P<name>[A-Za-z][\w:-]*+)(?P<rest>[^<>]*+)>")
_CLOSING_TAG = re.compile(r"</ ?([A-Za-z][\w:-]*+) *>")
_ATTRIBUTE = re.compile(r"""\s+[\w:-]+\s*=\s*["'#]""")
_VOICE = re.compile(r"(?<!\w)<v(?:\.[^\s<>]*+)?[ \t]([^<>]*+)>")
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


def _is_markup(tag: re.Match[str], closed: set[str]) -> bool:
    """Tell a tag from text in angle brackets. `closed` has the names of the closing tags in the same cue."""
    name, rest = tag["name"].lower(), tag["rest"].rstrip()
    if tag["slash"]:
        return not rest or rest.startswith(".")
    if rest == "/" or _ATTRIBUTE.match(rest):
        return True
    takes_words = name in ("v", "lang")
    if rest and not (rest.startswith(".") or "=" in rest or takes_words):
        return False
    if name in closed:
        return True
    follows_word = tag.string[tag.start() - 1 : tag.start()].isalnum()
    return name in _STYLE_TAGS and (rest.startswith(".") or not follows_word)


def marked_lines(text: str) -> list[str]:
    """Return a cue's lines without their tags and codes. They still have their entities and the times of words."""
    closed = {name.lower() for name in _CLOSING_TAG.findall(text)}
    text = _HIDDEN.sub("", text)
    if "{/" in text:
        text = _BRACED_STYLE.sub("", text)
    text = _BREAK.sub("\n", text).replace("\\h", " ")
    return _TAG.sub(lambda tag: "" if _is_markup(tag, closed) else tag[0], text).split("\n")


def has_word_times(line: str) -> bool:
    """Say whether a line tells when its words appear, as the new line of an automatic caption does."""
    return bool(_WORD_TIME.search(line))


def plain(line: str) -> str:
    """Return one of `marked_lines` as the text that a viewer reads."""
    return _ENTITY.sub(_character, _WORD_TIME.sub("", line))


def voices(text: str) -> list[str]:
    """Return the names in a cue's WebVTT voice tags."""
    return [plain(name) for name in _VOICE.findall(text)]
