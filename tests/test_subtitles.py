"""SRT and WebVTT as editors, converters and YouTube write them."""

import pytest
from builders import touch
from corpora import write_text

from signreel.datasets.annotations.subtitles import read_subtitles
from signreel.datasets.corpus import read_corpus
from signreel.options import SourceOptions

ONE, TWO, THREE = (f"00:00:0{n},000 --> 00:00:0{n + 1},000" for n in (1, 3, 5))


def document(folder, content, name="a.srt"):
    (folder / name).write_bytes(content.encode())
    return read_subtitles(str(folder / name))


def labels(folder, content, name="a.srt"):
    return [cue.text for cue in document(folder, content, name).tiers[""]]


def in_a_row(folder, *texts):
    """The labels of cues that follow each other without a gap."""
    cues = (f"00:{n:02}.000 --> 00:{n + 1:02}.000\n{text}" for n, text in enumerate(texts))
    return labels(folder, "\n\n".join(["WEBVTT", *cues]), "a.vtt")


@pytest.mark.parametrize(
    "text",
    [
        "IX<3>",
        "IX<a> GIVE IX<b>",
        "1<2 and 3>2",
        "a<b and c>d",
        "x<y, z>w",
        "<laughs> I <3 you",
        "law&regulation parts&sections R&D; a&notb; Q&A",
        "kont{olle} {CL:5}",
        "A --> B",
        "at 10:30:15 sharp",
        "NOTE this",
        "42",
        "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645",  # Persian, with a non-joiner
        "\u0d05\u0d35\u0d28\u0d4d\u200d",  # Malayalam, which ends in a joiner
        "\U0001f9cf\u200d\u2640\ufe0f 1\ufe0f\u20e3",
    ],
)
@pytest.mark.parametrize("header", ["", "WEBVTT\n\n"])
def test_text_that_only_looks_like_markup_stays(tmp_path, header, text):
    assert labels(tmp_path, f"{header}1\n{ONE}\n{text}\n\n2\n{TWO}\n{text}\n") == [text, text]


@pytest.mark.parametrize(
    "text",
    [
        "red<br>kite",
        "red<BR />kite",
        "red</br>kite",
        "<p>red</p><p>kite</p>",
        r"red\Nkite",
        r"red\nkite",
        r"\h\hred\hkite",
        r"{\an8\pos(1,2)}red {\i1}kite{\i0}",
        r"{\p1}m 0 0 l 9 9{\p0}red kite",
        "{y:i}red {b}kite{/b}",
        "<i>red kite",
        "<i>red kite<i>",
        "<v Amy>red\nki<v Bo>te",
        "<I>red\nki</I>te",
        "r<b>e</b>d kite",
        '<font face="Arial Black" color=red>red<font color="#fff"> kite',
        "<c.yellow.bg_blue>red</c> <lang en-GB>kite</lang>",
        "<ruby>red<rp>(</rp><rt>aka</rt><rp>)</rp></ruby> kite",
        "red<00:01.400> kite<!-- check -->",
        "&#114;ed&nbsp;&#x6b;ite",
        "\u202b\u200fred\u200b \u2066ki\xadte\u2069\u202c\x00",
        "&lrm;red &#8203;\u200d ki\u200cte\ufeff",
    ],
)
def test_markup_and_invisible_characters_go(tmp_path, text):
    assert labels(tmp_path, f"1\n{ONE}\n{text}\n") == ["red kite"]


def test_a_cue_with_nothing_to_see_is_no_clip(tmp_path):
    assert in_a_row(tmp_path, "\u200b", "<i> </i>", r"\h", "&nbsp;\u200d", "\u3164", "yes") == ["yes"]


LAYOUTS = {
    "text after a blank line": f"1\n{ONE}\none\n\n2\n{TWO}\n\ntwo\n\nmore\n\n3\n{THREE}\n3\n",
    "joined": f"\ufeff1\n{ONE}\none\n\n\ufeff1\n{TWO}\ntwo more\ufeff1\n{THREE}\n3",
    "double-spaced": f"1\n\n{ONE}\n\none\n\n\n\n2\n\n{TWO}\n\ntwo\n\nmore\n\n\n\n3\n\n{THREE}\n\n3\n\n",
    "two carriage returns": f"1\n{ONE}\none\n\n2\n{TWO}\ntwo\nmore\n\n3\n{THREE}\n3\n".replace("\n", "\r\r\n"),
    "no numbers": f"{ONE}\none\n\n{TWO}\ntwo more\n\n{THREE}\n3\n",
    "no gaps": f"1\n{ONE}\none\n2\n{TWO}\ntwo more\n3\n{THREE}\n3\n",
    "odd numbers": f"Title\n\n0\n{ONE}\none\n\n#7\n{TWO} X1:1 X2:2\ntwo more\n\n9 {THREE}\n3\n",
    "odd arrows": f"1\n{ONE}\none\n\n2\n{TWO.replace('-->', '->')}\ntwo more\n\n3\n{THREE.replace(' ', '')}\n3\n",
    "cut short": f"1\n{ONE}\none\n\n2\n{TWO}\ntwo more\n\n3\n{THREE}\n3\n\n4\n",
    "names and notes": f"WEBVTT\n\nSTYLE\n::cue {{}}\n\nintro\n{ONE}\none\n\nNOTE a --> b\nc\n\n{TWO}\n\ntwo\n\nmore"
    f"\n\nNOTE\nd\n\nthe end\n{THREE}\n3\n\nNOTE e",
    "joined WebVTT": f"WEBVTT\n\n{ONE}\none\nWEBVTT\nKind: captions\n\n{TWO}\ntwo more\ufeffWEBVTT\n\n{THREE}\n3",
    "a space for a blank line": f"WEBVTT\n \nc-1\n{ONE}\none\n \nc-2\n{TWO}\ntwo more\nc-3\n{THREE}\n3",
}


@pytest.mark.parametrize("form", LAYOUTS)
def test_each_text_goes_to_its_own_cue(tmp_path, form):
    found = document(tmp_path, LAYOUTS[form])
    assert [cue[:3] for cue in found.tiers[""]] == [(1, 2, "one"), (3, 4, "two more"), (5, 6, "3")]
    assert found.untimed == {"": 0}


@pytest.mark.parametrize(
    "times", ["00:00:03,000 00:00:04,000\n", "00:00:03:12 --> 00:00:04:00\n", "-0:00:01,000 --> 0:00:04,000\n", ""]
)
def test_a_cue_whose_times_are_broken_is_counted_and_joins_no_other(tmp_path, times):
    found = document(tmp_path, f"1\n{ONE}\none\n\n2\n{times}two\n\n3\n{THREE}\nthree\n")
    assert ([cue.text for cue in found.tiers[""]], found.untimed) == (["one", "three"], {"": 1})


@pytest.mark.parametrize(
    ("time", "seconds"),
    [
        ("0:00:04,5", 4.5),
        ("00:04.25", 4.25),
        ("0:0:4.1234", 4.1234),
        ("00:00:04", 4),
        ("00:00:04:500", 4.5),
        ("75:00.000", 4500),
        ("100:00:00,000", 360_000),
    ],
)
def test_times(tmp_path, time, seconds):
    (cue,) = document(tmp_path, f"1\n00:00:00,000 --> {time}\nx").tiers[""]
    assert cue.end == seconds


@pytest.mark.parametrize(
    "texts",
    [
        ["No.", "No.\nI said no."],
        ["Is it?\nNo.", "No.\nI said no.", "Yes.", "Yes.\nI said yes."],
        ["YES", "YES", "YES", "YES"],
        ["la la\nda da", "la la\nda da"],
    ],
)
def test_what_is_said_again_is_no_rolling_caption(tmp_path, texts):
    assert in_a_row(tmp_path, *texts) == [text.replace("\n", " ") for text in texts]


@pytest.mark.parametrize(
    "texts",
    [
        ["a b", "a b\nc d", "c d\ne f"],
        ["a b", "a b\nc d", "a b\nc d\ne f"],
        ["a b", "a b", "a b\nc d", "a b\nc d", "c d\ne f", "e f"],
        [" \na<00:00.400><c> b</c>", "<c.x>a b\n </c>", "a b\nc<00:02.400> d", "a b\nc d\n ", "c d\ne<00:04.400> f"],
    ],
)
def test_rolling_captions_give_each_line_once(tmp_path, texts):
    assert in_a_row(tmp_path, *texts) == ["a b", "c d", "e f"]


def test_a_held_word_has_no_times_to_show_it(tmp_path):
    texts = [" \na<00:00.400><c> b</c>", "a b\n ", " \n[Music]", "[Music]\n "]
    assert in_a_row(tmp_path, *texts) == ["a b", "[Music]"]


def test_youtube_tags_captions_with_sign_languages_too(tmp_path):
    touch(tmp_path, "a.mp4", "b.mp4", "c.webm", "d.asf")
    for name in ("a.en-US", "b.ase", "c.asf", "d.asf"):  # Auslan's tag is also a video's extension
        write_text(tmp_path / f"{name}.vtt", "WEBVTT", "", ONE, "hello")

    def read(*tiers):
        return read_corpus(tmp_path, SourceOptions(annotations=tmp_path, tier=tiers))

    assert [clip.id for clip in read().clips] == ["a@1-2#en-US", "b@1-2#ase", "c@1-2#asf", "d@1-2"]
    assert [clip.path for clip in read("en*", "ase").clips] == ["a.mp4", "b.mp4"]
    assert "add --tier for their tiers 'ase', 'asf'" in read("en*").notes[0]
