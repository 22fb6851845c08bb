"""The real server of `signreel review`, in a thread of the test's own process, with a client and a small set."""

import io
import json
import shutil
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from builders import TINY, made_once, write_corpus

import signreel
from signreel.media.images import decode_image
from signreel.review.server import Server, listen
from signreel.review.session import Session


@contextmanager
def serving(folder, table=None, run=None):
    """Yield the address of the page."""
    with listen(0) as listener:
        server = Server(Session(folder, table, run), listener)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield server.address
        finally:
            server.should_exit = True
            thread.join()


class Client:
    """Asks a server at `address` what the page would."""

    def __init__(self, address):
        self.address = address

    def send(self, path, body=None, headers=None):
        """Return the status, headers and content of the answer to one request. `path` is sent just as it is."""
        url = urlsplit(self.address)
        target = path if path.startswith("/") else url.path + path
        with closing(HTTPConnection(url.netloc, timeout=60)) as connection:
            content = None if body is None else json.dumps(body)
            connection.request("GET" if body is None else "POST", target, content, headers or {})
            response = connection.getresponse()
            return response.status, response.headers, response.read()

    def _content(self, route, body, status, query):
        got, _, content = self.send(f"api/{route}?{urlencode(query, doseq=True)}", body)
        assert got == status, content[:500]
        return content

    def ask(self, route, body=None, answer=200, **query):
        """Return the JSON of an answer, whose status must be `answer`."""
        return json.loads(self._content(route, body, answer, query))

    def play(self, route, **query):
        """Return a bundle's header, with its JPEG files under `files` and their pixels under `pictures`."""
        content = io.BytesIO(self._content(route, None, 200, query))
        header = json.loads(content.read(int.from_bytes(content.read(4), "little")))
        files = [content.read(length) for length in header["lengths"]]
        assert not content.read()
        assert all(file.startswith(b"\xff\xd8") for file in files)
        return header | {"files": files, "pictures": list(map(decode_image, files))}

    def ids(self, **view):
        return self.ask("ids", **view)["ids"]

    def row(self, clip_id):
        (row,) = self.ask("rows", {"ids": [clip_id]})["clips"]
        return row

    def decide(self, *ids, answer=200, **cells):
        return self.ask("decide", {"ids": ids, "set": cells}, answer)

    def undo(self, decided):
        return self.ask("undo", {"undo": decided["undo"]})


@contextmanager
def reviewing(folder, table=None, run=None):
    """Yield a client of a new server."""
    with serving(folder, table, run) as address:
        yield Client(address)


ROWS = [
    {"id": "go 10", "path": "go.mp4", "signer": "amy", "label": "go", "split": "train", "age": 31},
    {"id": "go 2", "path": "go.mp4", "signer": "bo", "label": "went", "split": "train", "age": 9},
    {"id": "007", "path": "eat.mp4", "signer": "bo", "label": "éat", "split": "train", "age": 9, "frames": 6},
    {"id": "a/../b?#", "path": "b.mp4", "signer": "", "label": "手話", "split": "train", "age": ""},
    {"id": "=sum", "path": "sum.mp4", "signer": "cy", "label": "go", "split": "test", "age": 50, "frames": 400},
    {"id": "last", "path": "last.mp4", "signer": "cy", "label": "went", "split": "test", "age": 50},
]
IDS = [row["id"] for row in ROWS]


def copy_of_lab(tmp_path_factory, folder):
    """Copy an audited set of ROWS and its corpus into `folder`, and return the set's folder."""

    def make(root):
        signreel.prepare(write_corpus(root / "corpus", ROWS), root / "set", **TINY)
        signreel.audit(root / "set", table=root / "audited.csv", workers=1)

    shutil.copytree(made_once(tmp_path_factory, "review", make), folder, dirs_exist_ok=True)
    return folder / "set"
