"""ELAN files, written as text."""

from xml.sax.saxutils import escape, quoteattr


def attributes(**values):
    return "".join(f" {name}={quoteattr(str(value))}" for name, value in values.items() if value is not None)


def media(url, **more):
    return f"<MEDIA_DESCRIPTOR{attributes(MEDIA_URL=url, **{'MIME_TYPE': 'video/mp4', **more})}/>"


def tier(name, *annotations, signer=None, parent=None):
    """Each: (id, start, end, text), in milliseconds or unaligned slots' names; or (id, parent, previous, text)."""
    return name, annotations, attributes(TIER_ID=name, PARTICIPANT=signer, PARENT_REF=parent)


def write_eaf(path, *tiers, videos=(), units="milliseconds"):
    slots, body = {}, ""
    for _, annotations, named in tiers:
        body += f'<TIER LINGUISTIC_TYPE_REF="type"{named}>'
        for name, first, second, text in annotations:
            if str(first).startswith("a"):
                kind, refs = "REF", attributes(ANNOTATION_REF=first, PREVIOUS_ANNOTATION=second)
            else:
                ids = [slots.setdefault(each, f"ts{len(slots) + 1}") for each in (first, second)]
                kind, refs = "ALIGNABLE", attributes(TIME_SLOT_REF1=ids[0], TIME_SLOT_REF2=ids[1])
            value = f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE>"
            body += (
                f'<ANNOTATION><{kind}_ANNOTATION ANNOTATION_ID="{name}"{refs}>{value}</{kind}_ANNOTATION></ANNOTATION>'
            )
        body += "</TIER>"
    order = "".join(
        f"<TIME_SLOT{attributes(TIME_SLOT_ID=name, TIME_VALUE=value if isinstance(value, int) else None)}/>"
        for value, name in slots.items()
    )
    header = "".join(each if each.startswith("<") else media(each) for each in videos)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT VERSION="3.0"><LICENSE>With no URL</LICENSE>'
        f'<HEADER TIME_UNITS="{units}">{header}</HEADER><TIME_ORDER>{order}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>',
        encoding="utf-8",
    )
    return path
