import subprocess

import pytest

from signreel.errors import SignreelError, UsageError
from signreel.weights import BLAZEFACE, edited_model, read_model


def test_a_damaged_cache_is_fetched_again_and_then_used(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: str(tmp_path))
    (tmp_path / BLAZEFACE.name).write_bytes(b"half a download")
    assert BLAZEFACE.matches(read_model(BLAZEFACE))
    monkeypatch.delattr(subprocess, "run")
    assert read_model(BLAZEFACE) == read_model(BLAZEFACE, tmp_path)


def test_a_folder_with_the_wrong_model_is_refused(tmp_path):
    (tmp_path / BLAZEFACE.name).write_bytes(b"another model")
    with pytest.raises(UsageError, match=BLAZEFACE.sha256):
        read_model(BLAZEFACE, tmp_path)


def test_offline_the_message_gives_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(SignreelError, match=r"could not fetch mediapipe==0\.10\.21 .*--models"):
        read_model(BLAZEFACE)


def test_an_edited_model_is_kept_and_made_again_if_damaged_or_unwritable(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert edited_model("key", lambda: b"a\nb") == b"a\nb"
    assert edited_model("key", lambda: b"c") == b"a\nb"
    kept = tmp_path / "signreel/edited/key"
    kept.write_bytes(kept.read_bytes()[:-1])
    assert edited_model("key", lambda: b"d") == b"d"
    monkeypatch.setenv("XDG_CACHE_HOME", str(kept))  # a file, so nothing can be written below it
    assert edited_model("key", lambda: b"e") == b"e"
