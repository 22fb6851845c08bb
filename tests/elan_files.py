"""Write ELAN files as text, so that tests can give them faults that no library would."""

from xml.sax.saxutils import escape, quoteattr


def attributes(**values):
    return "".join(f" {name}={quoteattr(str(value))}" for name, value in values.items() if value is not None)


def media(url, **more):
    return f"<MEDIA_DESCRIPTOR{attributes(MEDIA_URL=url, **{'MIME_TYPE': 'video/mp4', **more})}/>"


def tier(name, *annotations, signer=None, parent=None):
    """Describe a tier for `write_eaf`.

    An aligned annotation is (id, start, end, text), with each time in milliseconds or as an unaligned slot's name.
    A reference annotation is (id, parent, previous, text), and is known by its parent's id, which starts with "a".
    """
    return attributes(TIER_ID=name, PARTICIPANT=signer, PARENT_REF=parent), annotations


def annotation_xml(annotation, slots):
    """Return an annotation's element, and add any new times of it to `slots`, which gives each time's slot id."""
    annotation_id, first, second, text = annotation
    if str(first).startswith("a"):
        tag = "REF_ANNOTATION"
        references = attributes(ANNOTATION_REF=first, PREVIOUS_ANNOTATION=second)
    else:
        tag = "ALIGNABLE_ANNOTATION"
        for time in (first, second):
            slots.setdefault(time, f"ts{len(slots) + 1}")
        references = attributes(TIME_SLOT_REF1=slots[first], TIME_SLOT_REF2=slots[second])
    value = f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE>"
    return f'<ANNOTATION><{tag} ANNOTATION_ID="{annotation_id}"{references}>{value}</{tag}></ANNOTATION>'


def write_eaf(path, *tiers, videos=(), units="milliseconds"):
    slots = {}
    body = ""
    for tier_attributes, annotations in tiers:
        elements = "".join(annotation_xml(annotation, slots) for annotation in annotations)
        body += f'<TIER LINGUISTIC_TYPE_REF="type"{tier_attributes}>{elements}</TIER>'
    order = "".join(
        f"<TIME_SLOT{attributes(TIME_SLOT_ID=slot_id, TIME_VALUE=time if isinstance(time, int) else None)}/>"
        for time, slot_id in slots.items()
    )
    header = "".join(video if video.startswith("<") else media(video) for video in videos)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT VERSION="3.0"><LICENSE>With no URL</LICENSE>'
        f'<HEADER TIME_UNITS="{units}">{header}</HEADER><TIME_ORDER>{order}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>',
        encoding="utf-8",
    )
    return path
