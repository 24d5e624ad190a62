"""The examples in the documentation run, and its links lead somewhere.

A page's `python` blocks, and the lines of its `console` blocks that start with "$ logz", run in
order in one process, in a folder that holds a copy of data/. `python tests/test_docs.py PAGE` does
that in the current folder.
"""

import inspect
import re
import shlex
import shutil
import sys
import textwrap
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pytest
from forked import run_script

import logz
from logz.cli.main import COMMANDS, main

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("[!.]*/README.md")])
FENCED = re.compile(r"^ *```(\w*) *\n(.*?)^ *``` *$", re.MULTILINE | re.DOTALL)
TORCH = re.compile(r"^\s*(import|from) torch\b", re.MULTILINE)


def examples(page):
    """Yield each runnable block's language and code, padded so that its line numbers are right."""
    text = page.read_text(encoding="utf-8")
    for block in FENCED.finditer(text):
        if block[1] == "python" or (block[1] == "console" and "$ logz" in block[2]):
            yield block[1], "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])


def lacks_torch(code):
    return TORCH.search(code) and not find_spec("torch")


def run_examples(page):
    names = {"__name__": "__main__"}
    for language, code in examples(page):
        if language == "console":
            for line in re.findall(r"^\$ logz\b(.*)", code.replace("\\\n", " "), re.MULTILINE):
                words = shlex.split(line, comments=True)
                try:
                    status = main(list(takewhile(lambda word: word not in ("|", ">"), words)))
                except SystemExit as stop:  # as after --help, which must not end the page
                    status = stop.code
                assert status == 0, f"logz{line} ended with status {status}"
        elif not lacks_torch(code):
            exec(compile(code, str(page), "exec"), names)


def run_page(page, folder):
    shutil.copytree(ROOT / "data", folder / "data")
    return run_script([__file__, page], folder)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.strip().lower()).replace(" ", "-") for each in headings}


def broken_links(page):
    for link in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if not re.match(r"[a-z]+:", link):
            name, _, anchor = unquote(link).partition("#")
            path = page.parent / name if name else page
            if not path.exists() or (
                anchor and path.suffix == ".md" and anchor not in anchors(path)
            ):
                yield link


def label(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=label)
def test_the_examples_run(page, tmp_path):
    status, printed = run_page(page, tmp_path)
    assert status == 0, printed
    if any(lacks_torch(code) for _, code in examples(page)):
        pytest.skip("the blocks that import torch, which is not installed; the others passed")


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_relative_links_resolve(page):
    assert list(broken_links(page)) == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("```python\nx = 1\n```\n\n```python\n1 / (x - 1)\n```\n", 'page.md", line 6'),
        ("```console\n$ logz --version\n$ logz train \\\n  --hiden 3\n```\n", "status 2"),
    ],
)
def test_a_broken_example_is_caught(tmp_path, text, words):
    (tmp_path / "page.md").write_text(text)
    status, printed = run_page(tmp_path / "page.md", tmp_path)
    assert status != 0
    assert words in printed


def test_a_broken_link_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n[1](#a-b-c) [2](page.md#d) ![3](e.png) [4](https://example.org)\n")
    assert list(broken_links(page)) == ["page.md#d", "e.png"]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_but_the_settings_is_documented(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    shown = re.sub(r"(?ms)^settings:.*?\n\n", "", capsys.readouterr().out)
    flags = set(re.findall(r"^  (--[\w-]+)", shown, re.MULTILINE))
    assert "--json" in flags
    assert flags <= set(re.findall(r"--[\w-]+", prose(ROOT / "docs" / "cli.md")))


@pytest.mark.parametrize("name", [n for n in logz.__all__ if inspect.isclass(getattr(logz, n))])
def test_every_method_of_a_public_class_has_a_docstring(name):
    def is_ours(member):
        code = getattr(member, "fget", member)
        return inspect.isroutine(code) and (getattr(code, "__module__", "") or "").startswith(
            "logz"
        )

    members = inspect.getmembers(cls := getattr(logz, name), is_ours)
    assert inspect.getdoc(cls)
    assert [n for n, each in members if not n.startswith("_") and not inspect.getdoc(each)] == []


if __name__ == "__main__":
    run_examples(Path(sys.argv[1]))
