import threading

import pytest

from tfmini_tools.playground.server import PlaygroundServer


@pytest.fixture
def server():
    with PlaygroundServer() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()
