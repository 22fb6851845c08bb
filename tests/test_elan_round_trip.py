"""The ELAN files that `segment` writes are valid, and are read back after a person has corrected them."""

import json
from contextlib import contextmanager
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from builders import touch
from corpora import write_text
from elan_files import media, tier, write_eaf

from signreel.datasets.annotations.elan_writing import BoxedAnnotation, elan_document
from signreel.datasets.corpus import read_corpus
from signreel.errors import UsageError
from signreel.options import SourceOptions
from signreel.sets.kinds.annotations import TimedAnnotation

LEFT = (10, 20, 300, 400)
MOVED = (30, 20, 320, 400)
RIGHT = (340, 20, 630, 400)
TIERS = {
    "person1": [BoxedAnnotation(1.5, 3, "", LEFT), BoxedAnnotation(8, 9.001, "A & <B>", MOVED)],
    "person2": [BoxedAnnotation(1.5, 3, "", RIGHT)],
    "person3": [],
}
CLIPS = [
    ("talk@1.5-3#person1", "", LEFT),
    ("talk@8-9.001#person1", "A & <B>", MOVED),
    ("talk@1.5-3#person2", "", RIGHT),
]


def write(root, tiers=TIERS, video="talk.mp4"):
    touch(root, f"videos/{video}")
    path = root / "elan/file.eaf"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(elan_document(str(root / "videos" / video), str(path), tiers))
    return path


def read(root, **options):
    return read_corpus(root / "videos", SourceOptions(annotations=root / "elan", **options))


def clips(root, **options):
    return [(clip.id, clip.label, clip.box) for clip in read(root, **options).clips]


@contextmanager
def editing(path):
    tree = ElementTree.parse(path)
    yield tree.getroot()
    tree.write(path, encoding="utf-8")


def tier_in(root, name):
    return root.find(f"TIER[@TIER_ID='{name}']")


def add(tier_element, kind, text, **attributes):
    annotation = ElementTree.SubElement(ElementTree.SubElement(tier_element, "ANNOTATION"), kind, attributes)
    ElementTree.SubElement(annotation, "ANNOTATION_VALUE").text = text


def add_span(root, name, start, end, text=""):
    for time in (start, end):
        ElementTree.SubElement(root.find("TIME_ORDER"), "TIME_SLOT", TIME_SLOT_ID=f"new{time}", TIME_VALUE=str(time))
    times = {"TIME_SLOT_REF1": f"new{start}", "TIME_SLOT_REF2": f"new{end}"}
    add(tier_in(root, name), "ALIGNABLE_ANNOTATION", text, ANNOTATION_ID=f"added{start}", **times)


@pytest.mark.parametrize("choice", [(), "person*", "*", ["person1", "person2"]])
def test_people_come_back_with_their_boxes_and_box_tiers_make_no_clips(tmp_path, choice):
    write(tmp_path)
    assert clips(tmp_path, tier=choice) == CLIPS
    assert read(tmp_path, tier=choice).notes == []


def test_a_clip_is_what_a_tables_row_gives(tmp_path):
    write(tmp_path)
    table = tmp_path / "videos/table.csv"
    write_text(table, "id,path,start,end,tier,x0,y0,x1,y1\ntalk@1.5-3#person1,talk.mp4,1.5,3,person1,10,20,300,400\n")
    clip = read(tmp_path).clips[0]
    assert clip == replace(read_corpus(table).clips[0], annotations=(TimedAnnotation("person1", "", 1.5, 3),))
    assert clip.signer is None


def test_the_file_keeps_elans_rules():
    spans = [(0, 5), (1, 2), (1.5, 6), (2, 3), (5, 7)]
    tiers = {"person1": [BoxedAnnotation(start, end, "a\x00\ud800b", LEFT) for start, end in spans], "person2": []}
    content = elan_document("/videos/talk.mp4", "/elan/talk.eaf", tiers)
    assert content == elan_document("/videos/talk.mp4", "/elan/talk.eaf", tiers)
    root = ElementTree.fromstring(content)
    tags = list(dict.fromkeys(element.tag for element in root))
    assert tags == ["HEADER", "TIME_ORDER", "TIER", "LINGUISTIC_TYPE", "CONSTRAINT"]
    times = {slot.get("TIME_SLOT_ID"): int(slot.get("TIME_VALUE")) for slot in root.iter("TIME_SLOT")}
    assert list(times.values()) == sorted(1000 * time for span in spans for time in span)
    ids = [annotation.get("ANNOTATION_ID") for annotation in root.iterfind("TIER/ANNOTATION/*")]
    assert sorted(ids) == sorted(f"a{number + 1}" for number in range(int(root.findtext("HEADER/PROPERTY"))))
    constraints = {kind.get("LINGUISTIC_TYPE_ID"): kind.get("CONSTRAINTS") for kind in root.iter("LINGUISTIC_TYPE")}
    for element in root.iter("TIER"):
        expected = "Symbolic_Association" if element.get("PARENT_REF") else None
        assert constraints[element.get("LINGUISTIC_TYPE_REF")] == expected
        ends = [times[span.get(f"TIME_SLOT_REF{end}")] for span in element.iter("ALIGNABLE_ANNOTATION") for end in "12"]
        assert ends == sorted(ends)
    assert root.findtext("TIER/ANNOTATION/*/ANNOTATION_VALUE") == "a  b"


@pytest.mark.parametrize(("start", "end"), [(-1, 1), (2, 2)])
def test_a_span_that_elan_cannot_hold_is_refused(start, end):
    with pytest.raises(ValueError, match="0 <= start < end"):
        elan_document("/a.mp4", "/a.eaf", {"person1": [BoxedAnnotation(start, end, "", LEFT)]})


@pytest.mark.parametrize(
    ("video", "location", "url", "relative", "mime_type"),
    [
        ("/v/my é%20.MP4", "/v/a.eaf", "file:///v/my é%20.MP4", "./my é%20.MP4", "video/mp4"),
        ("/v/a.webm", "/e/day/a.eaf", "file:///v/a.webm", "../../v/a.webm", "video/*"),
        ("s3://b/v/a.mov", "s3://b/e/a.eaf", "s3://b/v/a.mov", "../v/a.mov", "video/quicktime"),
        ("s3://b/a.mpg", "s3://c/a.eaf", "s3://b/a.mpg", None, "video/mpeg"),
        ("s3://b/a.mp4", "/e/a.eaf", "s3://b/a.mp4", None, "video/mp4"),
    ],
)
def test_the_video_is_linked_as_elan_links_it(video, location, url, relative, mime_type):
    link = ElementTree.fromstring(elan_document(video, location, {})).find("HEADER/MEDIA_DESCRIPTOR")
    assert (link.get("MEDIA_URL"), link.get("RELATIVE_MEDIA_URL"), link.get("MIME_TYPE")) == (url, relative, mime_type)


@pytest.mark.parametrize("video", ["a%20b.mp4", 'Мой "film" & #1?.mkv', "day2/talk.mp4"])
def test_the_right_video_is_found_again(tmp_path, video):
    touch(tmp_path, "videos/a b.mp4", "videos/day1/talk.mp4")
    write(tmp_path, video=video)
    assert {clip.path for clip in read(tmp_path).clips} == {video}


def test_overlapping_cues_come_back_on_their_persons_tier(tmp_path):
    cues = [BoxedAnnotation(0, 5, "a", LEFT), BoxedAnnotation(1, 4, "b", MOVED), BoxedAnnotation(2, 3, "c", RIGHT)]
    with editing(write(tmp_path, {"person1": cues})) as root:
        tier_in(root, "person1").set("PARTICIPANT", "amy")
    expected = [("talk@0-5#person1", "a", LEFT), ("talk@1-4#person1", "b", MOVED), ("talk@2-3#person1", "c", RIGHT)]
    assert clips(tmp_path, tier="person1") == clips(tmp_path) == expected
    assert {clip.signer for clip in read(tmp_path).clips} == {"amy"}


def test_a_persons_corrections_are_read(tmp_path):
    with editing(write(tmp_path)) as root:
        root.find("TIME_ORDER/TIME_SLOT").set("TIME_VALUE", "1200")
        tier_in(root, "person1").find(".//ANNOTATION_VALUE").text = "HELLO"
        tier_in(root, "person1 box").find(".//ANNOTATION_VALUE").text = "11, 20, 300, 400"
        tier_in(root, "person1").attrib |= {"TIER_ID": "left", "PARTICIPANT": "amy"}
        tier_in(root, "person1 box").set("PARENT_REF", "left")
        add_span(root, "left", 6000, 7000)
        add_span(root, "person3", 100, 200, "NEW")
        for name in ("person2", "person2 box"):
            tier_in(root, name).remove(tier_in(root, name)[0])
    corpus = read(tmp_path)
    assert [(clip.id, clip.label, clip.signer, clip.box) for clip in corpus.clips] == [
        ("talk@1.2-3#left", "HELLO", "amy", (11, 20, 300, 400)),
        ("talk@6-7#left", "", "amy", MOVED),
        ("talk@8-9.001#left", "A & <B>", "amy", MOVED),
        ("talk@0.1-0.2#person3", "NEW", None, None),
    ]
    assert corpus.notes == ["1 annotation with no box got the nearest on its tier, in 'file.eaf'"]


@pytest.mark.parametrize("text", ["10 20 300", "300 20 10 400", "1O 20 300 400", "nan nan nan nan"])
def test_a_mistyped_box_costs_only_its_own_clip(tmp_path, text):
    path = write(tmp_path)
    with editing(path) as root:
        tier_in(root, "person2 box").find(".//ANNOTATION_VALUE").text = text
    message = (
        f"the annotation at 1.5 s on the tier 'person2' of {path}: "
        f"its box must be the signer's left, top, right and bottom, not {text!r}"
    )
    assert clips(tmp_path) == CLIPS[:2]
    assert read(tmp_path).notes == [f"left out: {message}"]
    assert read(tmp_path, tier="person1").notes == []
    with pytest.raises(UsageError) as caught:
        read(tmp_path, tier="person2")
    assert str(caught.value) == message


def test_a_tier_that_a_person_adds_is_a_choice_and_has_its_parents_boxes(tmp_path):
    with editing(write(tmp_path)) as root:
        added = ElementTree.SubElement(
            root, "TIER", TIER_ID="en", PARENT_REF="person1", LINGUISTIC_TYPE_REF="association"
        )
        add(added, "REF_ANNOTATION", "hi", ANNOTATION_ID="a99", ANNOTATION_REF="a1")
    with pytest.raises(UsageError, match=r"several tiers.*'person2' \(1, unlabelled\); 'en' \(1, such as 'hi'\)$"):
        read(tmp_path)
    assert clips(tmp_path, tier="en") == [("talk@1.5-3#en", "hi", LEFT)]
    extra = json.loads(read(tmp_path, tier="person*").clips[0].extra)
    assert extra == {"en": "hi", "tier": "person1", "x0": "10", "y0": "20", "x1": "300", "y1": "400"}


def write_segmenters_file(root, name="talk", text=""):
    touch(root, f"videos/{name}.mp4")
    signs = tier("SIGN", ("a1", 0, 400, text), ("a2", 500, 900, ""))
    sentences = tier("SENTENCE", ("a3", 0, 900, ""))
    pose = media(f"{name}.pose", MIME_TYPE="application/pose")
    write_eaf(root / f"elan/{name}.eaf", tier("default"), signs, sentences, videos=[pose])


def test_a_tier_with_no_text_gives_unlabelled_clips_only_if_it_is_named(tmp_path):
    write_segmenters_file(tmp_path)
    assert clips(tmp_path, tier="SIGN") == [("talk@0-0.4#SIGN", "", None), ("talk@0.5-0.9#SIGN", "", None)]
    for choice in ((), "*", "default"):
        with pytest.raises(UsageError, match=r"name a tier that has no text with --tier: 'SIGN', 'SENTENCE'$"):
            read(tmp_path, tier=choice)


def test_a_tier_with_text_in_any_file_gives_only_labelled_clips(tmp_path):
    write_segmenters_file(tmp_path, "a")
    write_segmenters_file(tmp_path, "b", text="HELLO")
    labelled = [("b@0-0.4#SIGN", "HELLO", None)]
    assert clips(tmp_path) == clips(tmp_path, tier="*") == clips(tmp_path, tier="SIGN") == labelled
    ids = [clip.id for clip in read(tmp_path, tier=["SIGN", "SENTENCE"]).clips]
    assert ids == ["a@0-0.9#SENTENCE", "b@0-0.4#SIGN", "b@0-0.9#SENTENCE"]
