import re
from pathlib import Path

TEMPLATES = Path(__file__).parents[1] / "templates"
SHOWS_ITS_WHITESPACE = re.compile(r'(<json-view|<(?!label)\w+ class="[^"]*\b(said|note|reason)\b)[^>]*>\s')


def test_no_template_indents_text_whose_whitespace_is_shown():
    """The formatter does not read the style sheets. It leaves a span alone, so put such text in one."""
    # A condition in an opening tag may hold a `>`, and a variable's name may look like a class.
    markup = {
        path: re.sub(r"\{%.*?%\}|\{\{.*?\}\}", "{% %}", path.read_text())
        for path in TEMPLATES.rglob("*.html")
    }
    assert [path for path, text in markup.items() if SHOWS_ITS_WHITESPACE.search(text)] == []
