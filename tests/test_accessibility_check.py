import pytest

from tests.support.browser import screenshot

PAGE = """<!doctype html><html lang="en"><title>Page</title><style>
body { color: #111; background: #fff } .box { background: #222 } .faint { opacity: 0.2 }
@media (prefers-color-scheme: dark) { .dark { color: #ddd } }
</style><main><p>Readable words</p>%s</main></html>"""


def test_colours_that_passed_once_hide_no_later_fault(new_page, monkeypatch):
    monkeypatch.delenv("SCREENSHOTS", raising=False)
    page = new_page()
    page.set_content(PAGE % "")
    screenshot(page, "readable")
    for markup, rule in [
        ('<div class="box"><p>The same text on another background</p></div>', "color-contrast"),
        ('<div class="faint"><p>The same text, faded</p></div>', "color-contrast"),
        ('<p class="dark">Faint in one theme</p>', "color-contrast"),
        ("<button></button>", "button-name"),
    ]:
        page.set_content(PAGE % markup)
        with pytest.raises(AssertionError, match=rule):
            screenshot(page, "faulty")
