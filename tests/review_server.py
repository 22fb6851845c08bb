"""The real server of `signreel review`, in a thread of the test's own process."""

import threading
from contextlib import contextmanager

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
