"""The documentation's links resolve, and its example method is the one in examples/."""

import ast
import re
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SOURCE_FOLDERS = ("analysis", "benchmarks", "examples", "search_spaces", "study", "trainables")
SOURCE_SUFFIXES = (".py", ".jinja", ".yaml", ".sbatch")


@cache
def parse(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def links(page):
    """Return the targets of the page's links and images."""
    inline = [child for token in parse(page) for child in token.children or []]
    return [token.attrs[name] for token in inline for name in ("href", "src") if name in token.attrs]


def anchors(page):
    """Return the anchors that GitHub gives the page's headings. A repeated one gets -1, -2 and so on."""
    tokens = parse(page)
    headings = [tokens[index + 1] for index, token in enumerate(tokens) if token.type == "heading_open"]
    titles = ["".join(child.content for child in heading.children) for heading in headings]
    counts = Counter(re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{anchor}-{repeat}" if repeat else anchor for anchor, count in counts.items() for repeat in range(count)}


def resolves(link, page):
    url = urlsplit(link)
    target = page.parent / unquote(url.path) if url.path else page
    return target.exists() and (not url.fragment or unquote(url.fragment) in anchors(target))


def broken_links(page):
    return [link for link in links(page) if not urlsplit(link).scheme and not resolves(link, page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_or_anchor_counts_as_broken(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# `jttm check`, again\n\n```sh\n# comment\n```\n\n"
        "[a](#jttm-check-again) [b](page.md) [c](https://example.org) [d](page.md#comment) ![e](gone.png)\n\n"
        "| table |\n|---|\n| [f](gone.md) |\n"
    )
    assert broken_links(page) == ["page.md#comment", "gone.png", "gone.md"]


def test_the_readme_links_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in links(ROOT / "README.md")}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_every_page_that_the_source_names_exists():
    files = [path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*") if path.suffix in SOURCE_SUFFIXES]
    named = {page: file for file in files for page in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text("utf-8"))}
    assert "docs/custom-methods.md" in named
    assert {page: file for page, file in named.items() if not (ROOT / page).is_file()} == {}


def test_the_documented_method_is_the_example_file():
    blocks = [token.content for token in parse(ROOT / "docs" / "custom-methods.md") if token.info == "python"]
    source = (ROOT / "examples" / "my_module.py").read_text("utf-8")
    docstring = ast.parse(source).body[0]
    after_docstring = "".join(source.splitlines(keepends=True)[docstring.end_lineno :])
    assert blocks[0] == after_docstring.lstrip("\n")
