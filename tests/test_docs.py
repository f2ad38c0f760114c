"""The documentation's links resolve, it names everything that users can set, and its examples match the code."""

import ast
import inspect
import re
import tomllib
from collections import Counter
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

import jttm
from jttm.study.cli import main
from jttm.study.config.loading import table_spec
from jttm.trainables.methods.builtin import METHODS
from jttm.trainables.spec import Attribute, Constraint, ExtraTest, StudySpec, keys_of

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SOURCE_FOLDERS = ("analysis", "benchmarks", "examples", "search_spaces", "study", "trainables")
SOURCE_SUFFIXES = (".py", ".jinja", ".yaml", ".sbatch")
COMMANDS = sorted({name for name in jttm.__all__ if name.islower()} - {"predictions", "trainable"})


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


def text_of(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def quoted_words(name):
    """Return the words in a page's code spans and YAML examples."""
    tokens = parse(ROOT / "docs" / name)
    spans = [child.content for token in tokens for child in token.children or [] if child.type == "code_inline"]
    examples = [token.content for token in tokens if token.info == "yaml"]
    return set(re.findall(r"[\w-]+", " ".join(spans + examples)))


def settable_keys(section):
    keys = set()
    for key, (field, hint) in keys_of(section).items():
        if not field.metadata.get("derived"):
            keys |= settable_keys(hint) if is_dataclass(hint) else {key}
    return keys


@pytest.mark.parametrize(
    ("section", "page"),
    [(StudySpec, "study-file.md"), (Attribute, "data.md"), (ExtraTest, "evaluate.md"), (Constraint, "metrics.md")],
)
def test_every_key_of_a_study_file_is_documented(section, page):
    assert settable_keys(section) - quoted_words(page) == set()


@pytest.mark.parametrize("page", ["methods.md", "study-file.md"])
def test_every_parameter_of_a_built_in_method_is_documented(page):
    assert {name for method in METHODS.values() for name in method.parameters} - quoted_words(page) == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_row_has_its_flags_and_arguments(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    usage = capsys.readouterr().out.partition("\n\n")[0]
    [row] = re.findall(rf"^\| `jttm {command} .*", text_of("reference.md"), re.MULTILINE)
    shell, python = row.split("|")[1:3]
    # The page describes --set, `overrides` and `progress` once, below its table.
    assert set(re.findall(r"--[\w-]+", shell)) == set(re.findall(r"--[\w-]+", usage)) - {"--set"}
    arguments = set(inspect.signature(getattr(jttm, command)).parameters) - {"overrides", "progress"}
    assert set(re.findall(r"[(,] ?\*?(\w+)", python)) == arguments


def test_every_public_name_is_documented():
    assert set(jttm.__all__) - quoted_words("reference.md") == set()


def test_the_example_study_file_is_valid(tmp_path):
    example = next(token.content for token in parse(ROOT / "docs" / "study-file.md") if token.info == "yaml")
    (tmp_path / "study.yaml").write_text(example)
    assert table_spec(tmp_path / "study.yaml").data.text == ["claim", "evidence"]


@pytest.mark.parametrize("package", ["study", "trainables"])
def test_the_documented_layers_are_the_enforced_ones(package):
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"]
    [layers] = [contract["layers"] for contract in contracts if contract.get("containers") == [f"jttm.{package}"]]
    table = (ROOT / "CONTRIBUTING.md").read_text("utf-8").partition(f"| in `{package}` |")[2].partition("\n\n")[0]
    documented = [re.findall(r"\w+", row.split("|")[1]) for row in table.splitlines()[2:]]
    assert documented == [layer.split(" | ") for layer in layers]
