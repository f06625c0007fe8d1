import hashlib
import html
import re
import threading
from contextlib import contextmanager
from pathlib import Path

from apps.console.setup.frameworks import FRAMEWORKS
from tests.otel.producers.standin import StandIn

LAST_RUN = Path(__file__).with_name("producers.json")


def digest_of(framework):
    return hashlib.sha256(FRAMEWORKS[framework].program("https://console.example.com").encode()).hexdigest()


def shown_program(world, pages, framework):
    """The program in the lines that Get started shows, when it is opened at the live server's address."""
    host = world.url.removeprefix("http://")
    page = pages.get(f"/s/{world.space.slug}/setup/", {"framework": framework}, headers={"host": host}).text
    script = html.unescape(re.search(r'id="snippet".*?<pre[^>]*>(.*?)</pre>', page, re.DOTALL)[1])
    program = re.search(r"<<'END'\n(.*)\nEND\n", script, re.DOTALL)[1]
    assert f'"{world.url}' in program
    return program


@contextmanager
def stand_in_model():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
