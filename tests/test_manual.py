import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links_in(page):
    for target in re.findall(r"\]\((?!https://)([^)]+)\)", prose_of(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_in(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_its_heading():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in [*ROOT.glob("*.md"), *MANUAL]
        for target, anchor in links_in(page)
        if not target.exists() or (anchor and anchor not in anchors_in(target))
    ]
    assert broken == []


def test_the_readme_links_every_page_of_the_manual():
    assert MANUAL
    assert set(MANUAL) - {target for target, _ in links_in(ROOT / "README.md")} == set()
