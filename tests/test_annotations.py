import json
import re
import shutil
from contextlib import suppress

import pytest
from builders import TINY, run_main, touch
from corpora import write_text
from elan_files import media, tier, write_eaf
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numbered import number_in, write_numbered

import signreel
from signreel.datasets.corpus import read_corpus
from signreel.errors import UsageError
from signreel.options import SourceOptions
from signreel.storage import MISSING

GLOSSES = tier("Gloss", ("a1", 200, 600, "HELLO"), ("a2", 600, 1000, " "), ("a3", 1000, 1400, "A\n& B"), signer="amy")
OTHER = tier("Gloss [B]", ("a9", 0, 400, "YES"), signer="bo")
SRT = "1\n00:00:00,200 --> 00:00:00,600\nÇa va\n\n2\n00:00:01,000 --> 00:00:01,400\ntwo\nlines\n"
CUES = [(0.2, 0.6, "Ça va"), (1.0, 1.4, "two lines")]


def read(source, **options):
    return read_corpus(source, SourceOptions(**options))


def spans(source, **options):
    return [(clip.start, clip.end, clip.label) for clip in read(source, **options).clips]


def test_each_annotation_becomes_a_clip_of_its_frames(tmp_path):
    write_numbered(tmp_path / "videos/test/Мой film.MP4", range(60))
    stale = media("file:///D:/old/%D0%9C%D0%BE%D0%B9 film.mpg", TIME_ORIGIN=400)
    english = tier("English", ("a4", "a1", None, "hi"), parent="Gloss")
    sound = media("file:///D:/old/x.wav", MIME_TYPE="audio/x-wav", TIME_ORIGIN=9)
    write_eaf(tmp_path / "notes/deep/a.eaf", GLOSSES, english, videos=[sound, stale])
    signreel.prepare(tmp_path / "videos", tmp_path / "out", annotations=tmp_path / "notes", tier="Gloss", **TINY)
    first, second = signreel.load(tmp_path / "out", "test")
    assert (first.id, first.label, first.signer) == ("test/Мой film@0.6-1#Gloss", "HELLO", "amy")
    assert (first.extra, second.extra["English"]) == ({"English": "hi", "tier": "Gloss"}, "")
    assert [number_in(frame) for frame in second.frames] == list(range(35, 45))
    assert second.label == "A & B"


def test_several_tiers_are_listed_in_one_line(tmp_path):
    touch(tmp_path, "a.mp4")
    done = run_main("prepare", write_eaf(tmp_path / "a.eaf", GLOSSES, OTHER, tier("Empty")), tmp_path.parent / "out")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "'Gloss' (2, such as 'HELLO', 'A & B'); 'Gloss [B]' (1, such as 'YES')\n" in done.stderr
    with pytest.raises(UsageError, match=r"--tier 'gloss\?' matches no tier.*'Gloss' \(2"):
        read(tmp_path / "a.eaf", tier=["Gloss", "gloss?"])
    assert [len(spans(tmp_path / "a.eaf", tier=name)) for name in ("Gloss [B]", "Gl*", ["Gloss", "G*s"])] == [1, 3, 2]


def test_files_with_one_tier_each_are_not_mixed_unasked(tmp_path):
    write_eaf(tmp_path / "a.eaf", GLOSSES)
    write_eaf(tmp_path / "b.eaf", OTHER)
    with pytest.raises(UsageError, match="several tiers"):
        read(tmp_path, annotations=tmp_path)


def test_a_sign_on_both_hands_tiers_is_one_clip(tmp_path):
    left = tier("Gloss L", ("a5", 200, 600, "HELLO"), ("a6", 1000, 1400, "OTHER"), signer="amy")
    corpus = read(write_eaf(tmp_path / "a.eaf", GLOSSES, left), tier="Gloss*")
    assert [clip.label for clip in corpus.clips] == ["HELLO", "A & B", "OTHER"]
    assert "left out 1 annotation with the same span" in corpus.notes[0]


def test_unaligned_slots_and_references(tmp_path):
    parts = [("a4", "y", 900, "three"), ("a2", 0, "x", "one"), ("a3", "x", "y", "two"), ("a0", "p", "q", "nowhere")]
    path = write_eaf(
        tmp_path / "a.eaf",
        tier("Letters", ("a8", "a5", "a7", "I"), ("a7", "a5", None, "E"), ("a9", "a404", None, "X"), parent="German"),
        tier("German", ("a5", "a2", None, "eins"), parent="Words"),
        tier("Sentence", ("a1", 0, 900, "all"), signer="amy"),
        tier("Words", *parts, parent="Sentence"),
    )
    assert spans(path, tier="Words") == [(0, 0.3, "one"), (0.3, 0.6, "two"), (0.6, 0.9, "three")]
    corpus = read(path, tier="Letters")
    assert [(clip.end, clip.label, clip.signer) for clip in corpus.clips] == [(0.3, "E I", "amy")]
    assert corpus.notes[0] == "left out 1 annotation with no usable times, in 'a.eaf'"
    extra = json.loads(read(path, tier="Sentence").clips[0].extra)
    assert extra == {"tier": "Sentence", "Words": "one two three", "German": "eins", "Letters": "E I"}


def test_times_in_frames(tmp_path):
    assert spans(write_eaf(tmp_path / "a.eaf", tier("G", ("a1", 25, 50, "X")), units="PAL-frames")) == [(1, 2, "X")]


def test_of_several_videos_none_is_guessed(tmp_path):
    touch(tmp_path, "v/left.mp4", "v/right.mp4", "v/amy_1.mp4", "v/amybo_1.mp4", "v/1-bo.mp4")
    path = write_eaf(tmp_path / "a.eaf", GLOSSES, OTHER, videos=["left.mp4", media("right.mp4", TIME_ORIGIN=1000)])

    def paths(source=tmp_path, **options):
        return [(clip.path, clip.start) for clip in read(source, annotations=path, **options).clips]

    with pytest.raises(UsageError, match=r"'left.mp4', 'right.mp4', and nothing says.*--tier Gloss=left.mp4"):
        paths(tier="Gloss")
    assert paths(tier=["Gloss=*ft", "* [B]=right.mp4"]) == [("v/left.mp4", 0.2), ("v/left.mp4", 1), ("v/right.mp4", 1)]
    assert paths(tmp_path / "v/right.mp4", tier="Gloss [B]") == [("right.mp4", 1)]
    with pytest.raises(UsageError, match="must match one of its videos"):
        paths(tier="Gloss=*t")
    (tmp_path / "v/left.mp4").unlink()
    with pytest.raises(UsageError, match="nothing says"):
        paths(tier="Gloss")
    write_eaf(path, GLOSSES, OTHER, videos=["amybo_1.mp4", "1-bo.mp4", "amy_1.mp4"])
    assert [name for name, _ in paths(tier="*")] == ["v/amy_1.mp4", "v/amy_1.mp4", "v/1-bo.mp4"]


@pytest.mark.parametrize("url", ["file://{}/secret.mp4", "../secret.mp4", "http://127.0.0.1:9/secret.mp4?x=/y"])
def test_what_a_file_names_is_looked_for_only_below_source(tmp_path, url):
    touch(tmp_path, "secret.mp4")
    corpus = read(write_eaf(tmp_path / "source/a.eaf", OTHER, videos=[url.format(tmp_path)]))
    assert [(clip.path, clip.stamp) for clip in corpus.clips] == [("secret.mp4", MISSING)]


def test_videos_of_one_name_go_by_their_folders(tmp_path):
    touch(tmp_path, "v/amy/talk.mp4", "v/bo/talk.mp4")
    for name in ("amy", "bo", "cy"):
        write_text(tmp_path / f"s/{name}/talk.srt", f"1\n00:00:00,000 --> 00:00:01,000\n{name}")
    corpus = read(tmp_path / "v", annotations=tmp_path / "s")
    assert [(clip.path, clip.label) for clip in corpus.clips] == [("amy/talk.mp4", "amy"), ("bo/talk.mp4", "bo")]
    assert "cy/talk.srt could belong to 'amy/talk.mp4', 'bo/talk.mp4'" in corpus.notes[0]


AS_SAVED = {
    "clean": SRT.encode(),
    "Notepad": SRT.replace("\n", "\r\n").encode("utf-8-sig"),
    "Unicode": SRT.replace("\n", "\r\n").encode("utf-16"),
    "old mac": SRT.replace("\n", "\r").replace("Ç", "C\u0327").encode(),
    "loose": ("\n\n" + SRT.replace("\n\n", "\n \n\n").replace("\n", " \n").rstrip()).encode(),
    "points, no gaps": SRT.replace(",", ".").replace("\n\n", "\n").encode(),
    "markup": SRT.replace("Ça va", '{\\an8}<font color="#fff"><i>&Ccedil;a&nbsp;va</i></font>').encode(),
    "WebVTT": ("WEBVTT\n\nNOTE by\nus\n\n" + SRT.replace(",", ".").replace("00:00:", "00:")).encode(),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_subtitles_as_saved(tmp_path, form):
    touch(tmp_path, "a.mp4")
    (tmp_path / "a.SRT").write_bytes(AS_SAVED[form])
    assert (spans(tmp_path / "a.SRT"), read(tmp_path / "a.SRT").notes) == (CUES, [])


def test_voices_and_cues_that_cannot_be_read(tmp_path):
    cues = ["00:00.000 --> 00:01.000\n<v.loud Amy B>1 &lt;b&gt; < 2 > 0", "00:01.000 --> 00:02.000\n<v A>x</v> <v B>y"]
    bad = ["00:03.000 --> 00:02.000\nbackwards", "00:04 --> soon\nlost", "00:05.000 --> 00:06.000\n"]
    corpus = read(write_text(tmp_path / "a.vtt", "\n\n".join(["WEBVTT", *cues, *bad])))
    assert [(clip.label, clip.signer) for clip in corpus.clips] == [("1 <b> < 2 > 0", "Amy B"), ("x y", None)]
    assert corpus.notes[0] == "left out 2 annotations with no usable times, in 'a.vtt'"


def test_rolling_captions_are_said_once_and_a_repeated_sign_twice(tmp_path):
    cues = [
        "00:00.000 --> 00:01.990 align:start position:0%\n \nhello<00:00:00.480><c> all</c>",
        "00:01.990 --> 00:02.000\nhello all\n ",
        "00:02.000 --> 00:03.990\nhello all\nto<00:00:02.480><c> day</c>",
        "00:03.990 --> 00:04.000\nto day\n ",
        "00:04.000 --> 00:05.000\nto day\nto day",
        "00:05.000 --> 00:06.000\nYES",
        "00:06.000 --> 00:07.000\nYES",
    ]
    found = spans(write_text(tmp_path / "a.vtt", "\n\n".join(["WEBVTT\nKind: captions", *cues])))
    assert found == [(0, 1.99, "hello all"), (2, 3.99, "to day"), (4, 5, "to day"), (5, 6, "YES"), (6, 7, "YES")]


def test_languages_are_tiers(tmp_path):
    touch(tmp_path, "talk.mp4", "take.mp4", "my.film.webm")
    for name in ("talk.en.vtt", "my.film.en-US.srt", "take.2.srt"):
        write_text(tmp_path / name, SRT)
    clips = read(tmp_path, annotations=tmp_path).clips[::2]
    assert [(clip.path, clip.stamp == MISSING) for clip in clips] == [
        ("my.film.webm", False), ("take.2", True), ("talk.mp4", False)
    ]  # fmt: skip
    write_text(tmp_path / "talk.de.srt", SRT.replace("two", "zwei"))
    with pytest.raises(UsageError, match=r"choose with --tier.*'de' \(2"):
        read(tmp_path, annotations=tmp_path)
    assert spans(tmp_path, annotations=tmp_path, tier="de")[1][2] == "zwei lines"
    assert spans(tmp_path / "take.mp4", annotations=tmp_path / "talk.en.vtt") == CUES
    assert spans(tmp_path / "talk.mp4", annotations=tmp_path, tier="en*") == CUES
    write_text(tmp_path / "signs/talk.de.srt", SRT)
    with pytest.raises(UsageError, match=r"are both subtitles of talk\.mp4"):
        read(tmp_path, annotations=tmp_path, tier="de")


BAD = {
    "cut.eaf": (b"<ANNOTATION_DOCUMENT><TIER", "cut short or is not XML.*line 1"),
    "entity.eaf": (
        b'<!DOCTYPE a [<!ENTITY x "y">]><ANNOTATION_DOCUMENT A="&x;"/>',
        "entities, which are never expanded",
    ),
    "page.eaf": (b"<html/>", "holds html"),
    "empty.vtt": (b"", "is empty"),
    "page.srt": (b"<html>\n\n\n</html>", "starts neither with"),
    "ansi.srt": (SRT.encode("cp1252"), "line 3: the text is not UTF-8"),
    "huge.eaf": (None, "the limit is 50.0 MB"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_and_the_rest_go_on(tmp_path, name):
    content, cause = BAD[name]
    with (tmp_path / name).open("wb") as file:
        file.truncate(10**9) if content is None else file.write(content)
    with pytest.raises(UsageError, match=f"{name}.*{cause}"):
        read(tmp_path / name)
    touch(tmp_path, "good.mp4", "._good.srt")
    write_text(tmp_path / "good.srt", SRT)
    corpus = read(tmp_path, annotations=tmp_path)
    assert len(corpus.clips) == 2
    assert [bool(re.search(f"{name}.*{cause}", note)) for note in corpus.notes] == [True]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["a.eaf", "a.srt"]), st.data())
def test_a_mangled_file_gives_sound_clips_or_a_message(tmp_path, name, draws):
    words = tier("W", ("a4", 200, "x", "one"), ("a5", "x", 600, "two"), parent="Gloss")
    parts = tier("P", ("a6", "a4", None, "o"), ("a7", "a4", "a6", "n"), parent="W")
    path = write_eaf(tmp_path / "a.eaf", GLOSSES, words, parts, videos=[media("a.mp4", TIME_ORIGIN=5)])
    tokens = re.findall(r"\w+|\W", path.read_text() if name == "a.eaf" else SRT)
    for _ in range(draws.draw(st.integers(1, 3))):
        at = draws.draw(st.sampled_from([n for n, token in enumerate(tokens) if name == "a.srt" or token.isalnum()]))
        tokens[at] = draws.draw(st.sampled_from([*sorted(set(tokens)), "", "-1", "9" * 400, "nan", "\0"]))
    (tmp_path / name).write_text("".join(tokens))
    with suppress(UsageError):
        clips = read(tmp_path / name, tier="*").clips
        assert all(clip.label and clip.start <= clip.end < float("inf") for clip in clips)
        assert len({clip.id for clip in clips}) == len(clips)


def test_a_folder_says_how_to_use_the_files_that_it_passed_over(tmp_path):
    touch(tmp_path, "a.mp4", "a.en.vtt", "more/b.eaf")
    assert read(tmp_path).notes == [
        f"passed over 2 annotation files; for a clip of each annotation, add --annotations {tmp_path}"
    ]
    with pytest.raises(UsageError, match="this folder with --annotations"):
        read(tmp_path / "more")
    with pytest.raises(UsageError, match="--annotations"):
        read(tmp_path, tier="Gloss")


def test_the_real_files(data, tmp_path):
    touch(tmp_path, "NIA_SL_G1_COLDWAVE000019_1_TW07_F.mp4", "ira_alegria.mp4")
    (clip,) = read(tmp_path, annotations=data / "annotations", tier="sentence").clips
    assert (clip.start, clip.end, clip.path[:6], clip.label[:8]) == (1.76, 9.09, "NIA_SL", "Blizzard")
    cues = spans(tmp_path, annotations=data / "annotations/ira_alegria.srt")
    assert cues[1] == (31.02, 32.213, "Bonita mañana para todos")
    assert len(cues) == (data / "annotations/ira_alegria.srt").read_text().count("-->")


def test_each_dgs_signer_has_their_own_camera(data, tmp_path):
    (real,) = (data / "annotations").glob("1418836*.eaf")
    touch(tmp_path, *(f"videos/{real.stem}_{camera}.mp4" for camera in ("1c", "1a1", "1b1")))
    shutil.copyfile(real, tmp_path / real.name)
    corpus = read(tmp_path)
    first = corpus.clips[0]
    assert (corpus.layout, first.path, first.signer) == ("dgs", f"videos/{real.stem}_1a1.mp4", "ber-38")
    assert json.loads(first.extra)["translation"] == "The topic is how to cook jam."
    signs = [clip for clip in read(tmp_path, tier="Lexem_Gebärde_*").clips if clip.end <= first.end]
    assert json.loads(first.extra)["glosses"].split() == [clip.label for clip in sorted(signs, key=lambda c: c.start)]
    (tmp_path / "b.eaf").write_text(real.read_text().replace('_A"', '_B"'))
    clips = read(tmp_path / "videos", annotations=tmp_path / "b.eaf", tier="Sign_r_*").clips
    assert {clip.path for clip in clips} == {f"{real.stem}_1b1.mp4"}


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("Shift_JIS", "手話"), ("EUC-KR", "수어"), ("GB18030", "手语"), ("Big5", "手語"), ("windows-1251", "жест")],
)
def test_an_elan_file_has_the_encoding_that_it_declares(tmp_path, encoding, text):
    path = write_eaf(tmp_path / "a.eaf", tier("G", ("a1", 0, 400, text)))
    content = path.read_text("utf-8")
    path.write_bytes(content.replace("UTF-8", encoding).encode(encoding))
    assert spans(path) == [(0, 0.4, text)]
    path.write_bytes(content.encode("utf-16"))  # Notepad leaves the declaration as it was
    assert spans(path) == [(0, 0.4, text)]
    path.write_bytes(content.encode(encoding))
    with pytest.raises(UsageError, match="line 2: the text is not UTF-8"):
        read(path)


@pytest.mark.parametrize(
    ("name", "mime_type"),
    [("a.pose", "application/pose"), ("a.pose", "video/*"), ("a.csv", "unknown"), ("a.c3d", "application/c3d")],
)
def test_linked_data_is_no_second_video(tmp_path, name, mime_type):
    touch(tmp_path, "film.mp4")
    linked = [media(name, MIME_TYPE=mime_type), media("film.mp4", MIME_TYPE="application/octet-stream")]
    corpus = read(write_eaf(tmp_path / "a.eaf", GLOSSES, OTHER, videos=linked), tier="*")
    assert [clip.path for clip in corpus.clips] == ["film.mp4"] * 3


def test_repeated_ids_lose_nothing_or_are_named(tmp_path):
    twice = tier("G", ("a1", 0, 400, "A"), ("a1", 400, 800, "B"))
    parts = tier("P", ("a2", "a1", None, "x"), ("a2", "a1", None, "y"), parent="H")
    path = write_eaf(tmp_path / "a.eaf", twice, tier("H", ("a1", 800, 900, "C")), parts)
    assert spans(path, tier="*") == [(0, 0.4, "A"), (0.4, 0.8, "B"), (0.8, 0.9, "C"), (0.8, 0.9, "x y")]
    path.write_text(path.read_text().replace('TIME_SLOT_ID="ts2"', 'TIME_SLOT_ID="ts1"'))
    with pytest.raises(UsageError, match="the slot id 'ts1' is repeated"):
        read(path, tier="*")
    with pytest.raises(UsageError, match="the annotation id 'a1' is repeated"):
        read(write_eaf(path, twice, tier("P", ("a2", "a1", None, "x"), parent="G")), tier="P")


def test_tiers_with_like_names_stay_apart(tmp_path):
    tiers = [tier(name, (f"a{n}", 0, 400, f"T{n}")) for n, name in enumerate(["g", "g ", "g", " h"])]
    path = write_eaf(tmp_path / "a.eaf", *tiers)
    with pytest.raises(UsageError, match=r"'g' \(1, .*'g ' \(1, .*'g \(2\)' \(1, .*'h' \(1"):
        read(path)
    assert [spans(path, tier=name) for name in ("g", "g ")] == [[(0, 0.4, "T0")], [(0, 0.4, "T1")]]
    assert [clip.id for clip in read(path, tier="g*").clips] == ["a@0-0.4#g", "a@0-0.4#g#2", "a@0-0.4#g (2)"]


def test_ids_need_no_digits_and_times_may_have_fractions(tmp_path):
    path = write_eaf(tmp_path / "a.eaf", tier("G", ("a", 200, 600, "\u200eA\u200b")))
    content = path.read_text("utf-8").replace("ts1", "start").replace("ts2", "end")
    path.write_text(content.replace('"200"', '"200.5"'), "utf-8")
    assert spans(path) == [(0.2005, 0.6, "A")]
    path.write_text(content.replace('"200"', '"soon"'), "utf-8")
    with pytest.raises(UsageError, match="the time of the slot 'start' is 'soon', which is no number"):
        read(path)
