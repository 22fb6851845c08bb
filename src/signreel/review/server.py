"""`signreel review` serves a set's page on loopback, and opens it, until it is interrupted."""

import errno
import os
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn

from signreel.arguments import command
from signreel.errors import SignreelError, UsageError
from signreel.options import REVIEW_PORT, ReviewOptions
from signreel.review.app import make_app
from signreel.review.session import Session
from signreel.wording import as_lines

_LOOPBACK = "127.0.0.1"
_ANY_PORT = 0
_SHUTDOWN_SECONDS = 3
_FIRST_SCREEN_SECONDS = 2  # for so long, the first screen has the processor to itself


def listen(port: int | None) -> socket.socket:
    """Listen on a port of loopback. With None, that is the usual port, or any other if it is taken."""
    try:
        listener = socket.create_server((_LOOPBACK, REVIEW_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(_ANY_PORT)
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({os.strerror(error.errno or 0)})"
        raise UsageError(f"--port {port} {cause}; name another, or leave the option out") from error
    # Connections inherit this. Without it, each small answer would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


class Server(uvicorn.Server):
    """This server has one session's page at `address`, which holds a new token."""

    def __init__(self, session: Session, listener: socket.socket) -> None:
        token = secrets.token_hex(16)
        self.port = listener.getsockname()[1]
        self.address = f"http://{_LOOPBACK}:{self.port}/{token}/"
        config = uvicorn.Config(
            make_app(session, token),
            log_config=None,
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        super().__init__(config)


@contextmanager
def _reading_ahead(session: Session) -> Iterator[None]:
    """Read the columns that a condition or a sort may ask for, in the background, until the `with` block ends."""
    has_ended = threading.Event()

    def read() -> None:
        if has_ended.wait(_FIRST_SCREEN_SECONDS):
            return
        with suppress(SignreelError, OSError):  # the request that needs the column will report this
            for _ in session.catalog.read_ahead():
                if has_ended.is_set():
                    return

    thread = threading.Thread(target=read)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


def _has_screen() -> bool:
    """Say whether a browser can be opened. Over SSH, Python would start a text browser in the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


@command(ReviewOptions)
def review(options: ReviewOptions) -> str:
    """Serve the page until the command is interrupted, and return a summary of the decisions."""
    with listen(options.port) as listener:
        session = Session(options.path, options.table, options.run)
        server = Server(session, listener)
        lines = [("open", server.address), ("table", session.table)]
        if not _has_screen():
            tunnel = f"ssh -L {server.port}:{_LOOPBACK}:{server.port} {socket.gethostname()}"
            lines.append(("remote", f"on your own computer, first run: {tunnel}"))
        lines.append(("stop", "with Ctrl-C; each decision is saved as you make it"))
        with suppress(KeyboardInterrupt), _reading_ahead(session):
            print(as_lines(lines), flush=True)
            if options.browser and _has_screen():
                threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
            server.run([listener])
    return _summary(session)


def _summary(session: Session) -> str:
    state = session.state()
    kept = state["statuses"]["kept"]
    dropped = state["statuses"]["dropped"]
    progress = (
        f"{kept + dropped:,} of {state['total']:,}; {kept:,} kept, {dropped:,} dropped, {state['changed']:,} changed"
    )
    has_corrections = dropped or state["changed"] or state["statuses"]["proposed"]
    return as_lines([("seen", progress), ("next", session.command if has_corrections else "")])
