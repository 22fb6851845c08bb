"""Take the tags, style codes and entities out of a subtitle's text, but keep any text that merely resembles them.

Glosses are full of angle brackets, as in `IX<3>` and `IX<b>`, so no HTML parser can be used. Besides the tags of HTML
and WebVTT, subtitles often keep the codes of the formats that they were converted from, such as ASS and MicroDVD.
"""

import html
import re
from html.entities import html5

_STYLE_TAGS = frozenset("b big c em font i lang p rb ruby s small span strike strong sub sup u v".split())
_TAG = re.compile(r"<(?:(?P<slash>/) ?)?(?P<name>[A-Za-z][\w:-]*+)(?P<rest>[^<>]*+)>")
_ATTRIBUTE = re.compile(r"""\s+[\w:-]+\s*=\s*["'#]""")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*+)?[ \t]([^<>]*+)>")
_WORD_TIME = re.compile(r"<(?:\d+:)?\d+:\d\d[.,]\d+>")

# These are HTML's line breaks and paragraphs, and the hard and soft breaks of ASS.
_BREAK = re.compile(r"(?i:</?br\b[^<>\w]*+>|</(?:p|div)>)|\\[Nn]")
# This matches the parts of a subtitle that a viewer does not see as its text.
_HIDDEN = re.compile(
    r"""
    <r[tp](?:\.[^<>]*+)?>[^<]*+             # a ruby annotation, such as Japanese furigana
    | <!--[^<>]*-->                         # a comment
    | \{[^{}]*?\\p[1-9][^{}]*+\}[^{]*+      # an ASS drawing, up to the code that ends it
    | \{[*=\d]*+\\[^{}]*+\}                 # ASS override codes
    | \{(?:[Yy]:[bius, ]+|[Cc]:\$\w{6})\}   # MicroDVD's styles and colours
    """,
    re.VERBOSE,
)
_BRACED_STYLE = re.compile(r"\{(/?[biu])\}")  # such as {i} and {/i}

# This is stricter than HTML, which reads some names without a semicolon and so would find ® in "law&regulation".
_ENTITY = re.compile(r"&(?:#\d{1,7}\b;?|#[xX][0-9A-Fa-f]{1,6}\b;?|(?P<name>\w+;)|(?:amp|lt|gt|quot|nbsp)\b)")


def _character(entity: re.Match[str]) -> str:
    """Return the character that an entity stands for. An unknown name is text, and stays as it is."""
    if entity["name"]:
        return html5.get(entity["name"], entity[0])
    return html.unescape(entity[0])


def _has_tag_form(tag: re.Match[str]) -> bool:
    """Say whether what follows a tag's name is nothing, a class, an attribute, or the text of a `v` or `lang` tag."""
    rest = tag["rest"].rstrip()
    return not rest or rest.startswith(".") or "=" in rest or tag["name"].lower() in ("v", "lang")


def _names_used_as_tags(text: str) -> set[str]:
    """Return the names that a cue evidently uses for tags. `IX<b>` alone is a gloss, and `r<b>e</b>d` is markup."""
    names = set()
    for tag in filter(_has_tag_form, _TAG.finditer(text)):
        name = tag["name"].lower()
        follows_word = text[tag.start() - 1 : tag.start()].isalnum()
        has_class = tag["rest"].startswith(".")
        if tag["slash"] or (name in _STYLE_TAGS and (has_class or not follows_word)):
            names.add(name)
    return names


def _is_markup(tag: re.Match[str], tag_names: set[str]) -> bool:
    """Say whether something in angle brackets is a tag, in a cue that uses `tag_names` for its tags."""
    closes_itself = tag["rest"].strip() == "/"
    if closes_itself or _ATTRIBUTE.match(tag["rest"]):
        return True
    return tag["name"].lower() in tag_names and _has_tag_form(tag)


def untagged_lines(text: str) -> list[str]:
    """Return a cue's lines without their tags and codes. They still have entities and inline timestamps."""
    tag_names = _names_used_as_tags(text)
    text = _HIDDEN.sub("", text)
    if "{/" in text:  # with no closing code, {b} may be part of a gloss
        text = _BRACED_STYLE.sub("", text)
    text = _BREAK.sub("\n", text)
    text = text.replace("\\h", " ")  # this is the hard space of ASS
    text = _TAG.sub(lambda tag: "" if _is_markup(tag, tag_names) else tag[0], text)
    return text.split("\n")


def has_word_times(line: str) -> bool:
    """Say whether a line has inline timestamps, as the latest line of a rolling automatic caption has."""
    return bool(_WORD_TIME.search(line))


def plain(line: str) -> str:
    """Return a line from `untagged_lines` as a viewer reads it, with its entities decoded and no timestamps."""
    return _ENTITY.sub(_character, _WORD_TIME.sub("", line))


def voices(text: str) -> list[str]:
    """Return the names in a cue's WebVTT voice tags."""
    names = _VOICE.findall(text)
    if not names or "v" not in _names_used_as_tags(text):
        return []
    return [plain(name) for name in names]
