import ntpath
from types import SimpleNamespace

import psutil
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from signreel import storage

ROOTED_ON_WINDOWS = ["C:/videos/a.mp4", "c:\\videos\\a.mp4", "//server/share/a.mp4", "\\\\server\\share\\a.mp4"]


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(storage, "os", SimpleNamespace(path=ntpath))


@pytest.mark.parametrize("name", ROOTED_ON_WINDOWS)
def test_a_drive_or_a_share_replaces_the_folder_on_windows(windows, name):
    assert storage.join("D:/corpus", name) == name
    assert storage.join("D:/corpus", "word/a.mp4") == "D:/corpus/word/a.mp4"


@pytest.mark.parametrize("name", [*ROOTED_ON_WINDOWS, "C:a.mp4", "\\a.mp4", "word\\..\\..\\a.mp4"])
def test_names_that_leave_a_folder_on_windows(windows, name):
    assert not storage.stays_below(name)
    assert storage.stays_below("word\\a.mp4")


def test_elsewhere_a_letter_and_a_colon_name_a_folder():
    assert (storage.join("/corpus", "a:/1.mp4"), storage.stays_below("a:/1.mp4")) == ("/corpus/a:/1.mp4", True)


def test_a_file_is_closed_before_it_is_uploaded(monkeypatch):
    """Windows refuses to open a temporary file a second time."""
    put_file = MemoryFileSystem.put_file

    def put_closed_file(filesystem, local, remote):
        assert local not in [file.path for file in psutil.Process().open_files()]
        put_file(filesystem, local, remote)

    monkeypatch.setattr(MemoryFileSystem, "put_file", put_closed_file)
    storage.write_bytes("memory://bucket/uploaded", b"content")
    assert storage.read_bytes("memory://bucket/uploaded") == b"content"
