"""The manual's links lead somewhere, no page is an orphan, and its list of variables is the code's."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    parsed = tokens(page)
    headings = [text.content for start, text in zip(parsed, parsed[1:]) if start.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the project."""
    for token in (child for parent in tokens(page) for child in parent.children or []):
        target = token.attrGet("href") or token.attrGet("src")
        if target and "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def texts(*folders):
    files = (file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file())
    return {file: file.read_text(errors="replace") for file in files if file.suffix != ".pyc"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or anchor and anchor not in anchors(file)
    ]
    assert broken == []


def test_every_page_can_be_reached_from_the_readme():
    reached, waiting = set(), [ROOT / "README.md"]
    while waiting:
        page = waiting.pop()
        if page in PAGES and page not in reached:
            reached.add(page)
            waiting += [file for file, _ in links(page)]
    assert set(PAGES) - reached == set()


def test_pages_that_the_code_names_exist():
    named = {name for text in texts("src", "scripts").values() for name in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_list_of_variables_is_whole_and_current():
    listed = set(re.findall(r"`(REWARP_\w+)", (ROOT / "docs/reference/environment.md").read_text()))
    # The porter and the generators write macros with such names.
    sources = [text for file, text in texts("src").items() if file.suffix != ".py" and "port" not in file.parts[-4:]]
    read = {name for text in sources for name in re.findall(r'"(REWARP_\w+)["=]', text)}
    assert read - listed == set()
    everything = "".join(texts("src", "scripts", "tests").values())
    assert {name for name in listed if name not in everything} == set()
