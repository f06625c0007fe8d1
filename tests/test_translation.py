import gettext
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from django.core.management import call_command
from django.utils import translation

from apps.access.gate import Person
from apps.console.navigation import links_for
from tests.support.records import message, turn

ROOT = Path(__file__).parents[1]
CATALOGUE = Path("niadra_console/locale/pt_BR/LC_MESSAGES/django.po")
PORTUGUESE = {"Accept-Language": "pt-BR,pt;q=0.9"}
READ_BY_MACHINES = re.compile(
    r'(?<!name="csrfmiddlewaretoken")\s'
    r'(d|x|y|width|height|viewBox|value|min|max|step|id|href|action|hx-\w+|data-[\w-]+)="([^"]*\d[^"]*)"'
)

needs_gettext = pytest.mark.skipif(
    not (shutil.which("msgfmt") and shutil.which("xgettext")), reason="install gettext"
)


@pytest.fixture(autouse=True)
def _back_to_english():
    """A request leaves its language active in the thread, where the next test would find it."""
    yield
    translation.deactivate()


@pytest.fixture
def recorded(world):
    """A turn whose pages have fractions, and numbers over a thousand."""
    world.configure("recording", sample_rate=0.125)
    world.configure(
        "measurement", prices={"m1": {"input": 1250.5, "output": 2.75}}, memory_off_cost_per_turn_usd=0.004
    )
    record = turn(latency_ms=12_345)
    record["calls"][0]["latency_ms"] = 1234
    assert world.agent.send(record, turn()).status_code == 200
    assert world.agent.send_events(message()).status_code == 200
    return record


def messages_of(compiled):
    with compiled.open("rb") as file:
        return gettext.GNUTranslations(file)._catalog


@needs_gettext
def test_every_string_in_the_source_is_translated(tmp_path, monkeypatch, settings):
    for folder in ("apps", "niadra_console", "templates"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(tmp_path)
    settings.LOCALE_PATHS = [tmp_path / "niadra_console/locale"]
    (tmp_path / "apps/new.py").write_text('_("A string with no translation")')

    call_command("makemessages", locale=["pt_BR"], no_wrap=True, no_obsolete=True, verbosity=0)

    lacking = "".join(
        subprocess.check_output(["msgattrib", "--no-wrap", which, CATALOGUE], text=True)
        for which in ("--untranslated", "--only-fuzzy")
    )
    assert re.findall(r'^msgid "(.+)"$', lacking, re.MULTILINE) == ["A string with no translation"]


@needs_gettext
def test_the_committed_catalogue_is_valid_and_compiled(tmp_path):
    subprocess.run(["msgfmt", "--check", "-o", tmp_path / "django.mo", ROOT / CATALOGUE], check=True)
    assert messages_of(ROOT / CATALOGUE.with_suffix(".mo")) == messages_of(tmp_path / "django.mo")


def test_the_login_page_follows_the_browsers_language(world, client):
    assert "Peça um link a um administrador." in client.get("/account/login/", headers=PORTUGUESE).text
    assert "Ask an admin for a link." in client.get("/account/login/").text


def test_every_sidebar_page_renders_in_portuguese(world, recorded):
    pages = world.pages()
    links = links_for(Person(world.admin), world.space)
    assert links
    for link in links:
        response = pages.get(link.url, headers=PORTUGUESE, follow=True)
        assert response.status_code == 200, link.url
        assert '<html lang="pt-br"' in response.text, link.url
        assert "Pular para o conteúdo" in response.text, link.url


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("overview/", "2,1k"),
        ("overview/prices/", 'value="1250,5"'),
        ("turns/", "1.050"),
        ("turns/{turn_id}/", "12,3 s"),
        ("recording/", 'value="12,5"'),
    ],
)
def test_numbers_in_attributes_are_not_localised(world, recorded, path, shown):
    pages = world.pages()
    url = f"/s/acme-sandbox/{path.format(**recorded)}"
    english, portuguese = pages.get(url).text, pages.get(url, headers=PORTUGUESE).text
    assert shown in portuguese

    def attributes(page):
        # A field for a decimal number is for people, and shows it as their language writes it.
        page = re.sub(r'<input[^>]*inputmode="decimal"[^>]*>', "", page)
        # Scripts get their sentences, which are translated, through data attributes.
        return [
            (name, value)
            for name, value in READ_BY_MACHINES.findall(page)
            if not (name.startswith("data-") and value.endswith("."))
        ]

    assert attributes(portuguese) == attributes(english) != []


def test_an_api_error_stays_in_english_when_no_language_is_asked_for(world):
    api, path = world.api(world.person("analysis")), f"/v1/turns/{turn()['turn_id']}"
    world.pages().get("/s/acme-sandbox/turns/", headers=PORTUGUESE)
    refusal = api.get(path)
    assert refusal.status_code == 403
    assert refusal.json()["detail"].startswith("This needs one of these roles: ")
