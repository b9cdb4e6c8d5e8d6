"""What the manual names exists: pages, headings, paths, targets, flags and rules."""

import ast
import re
import subprocess
from pathlib import Path

import pytest

import stridewise as sw
import stridewise.torch

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# Inline code, and the blocks that no other test runs.
CODE = "\n".join(
    re.findall(r"`([^`]+)`", FENCED.sub("", MANUAL))
    + [text for language, text in FENCED.findall(MANUAL) if language in {"", "sh", "starlark"}]
)


def output_of(*command: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def links_of(page: Path) -> list[tuple[Path, str]]:
    """The file and the heading of each link that stays in the repository."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", page.read_text()))
    return [((page.parent / (file or page.name)).resolve(), anchor) for file, anchor in links]


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page: Path) -> None:
    for file, anchor in links_of(page):
        assert file.exists()
        assert not anchor or anchor in anchors_of(file)


def test_the_readme_lists_every_page() -> None:
    assert {page.resolve() for page in PAGES[1:]} <= {file for file, _ in links_of(PAGES[0])}


def test_paths() -> None:
    folders = r"\.ci|\.clusterfuzzlite|\.github|core|cuda|docs|examples|fuzz|proptest|python|tools"
    paths = set(re.findall(rf"(?:(?<![\w/.-])|(?<=stridewise/))(?:{folders})/[\w./-]*", CODE))
    assert "tools/mutations/run.sh" in paths
    real = {path for path in paths if not re.search("NAME|CHECKOUT", path)}
    assert {path for path in real if not (ROOT / path).exists()} == set()


def test_targets() -> None:
    labels = set(
        re.findall(r"(?:(?<![\w:/])|(?<=@stridewise))//\w[\w/]*(?::[\w.]+)?(?![\w./])", CODE)
    )
    assert "//tools:release" in labels
    rules = " + ".join(sorted(label for label in labels if not label.endswith(".bzl")))
    # The query fails on a label that does not exist.
    assert "//tools:release" in output_of("./bazelw", "query", "--noshow_progress", rules).split()


def test_flags() -> None:
    ours = output_of("git", "grep", "-hEe", r"--\w", ":!*.md", ":!python/tests", ":!*_test.py")
    known = ours + output_of("./bazelw", "help", "completion")
    flags = set(re.findall(r"(?<![\w-])--(\w+)", CODE))
    assert "export_corpus" in flags
    assert flags <= set(re.findall(r"--(\w+)", known))


def test_rules_and_their_arguments() -> None:
    blocks = [text for language, text in FENCED.findall(MANUAL) if language == "starlark"]
    calls = [n for n in ast.walk(ast.parse("\n".join(blocks))) if isinstance(n, ast.Call)]
    files = {"sw_property": "proptest/defs.bzl"}
    for package, file, name in re.findall(r'load\("@stridewise//(.*):(.*)", "(\w+)"\)', CODE):
        files[name] = str(Path(package, file))
    assert "sw_layout_check" in files
    for name, file in files.items():
        source = (ROOT / file).read_text()
        assert re.search(rf"(?m)^(def {name}\(|{name} = )", source), name
        for call in calls:
            for keyword in call.keywords if ast.unparse(call.func) == name else []:
                assert keyword.arg == "name" or re.search(rf'\b{keyword.arg}(: |": )', source), name


def test_the_public_headers() -> None:
    listed = {
        f"{package}/{header}"
        for package, row in re.findall(r"(?m)^\| `//core/[^|]*\| `(\w+)/`: (.*)", MANUAL)
        for header in re.findall(r"\w+\.h", row)
    }
    included = re.findall(
        r'#include "stridewise/core/(.*)"', (ROOT / "core/stridewise.h").read_text()
    )
    assert listed == set(included)


def test_the_python_names() -> None:
    table = (
        (ROOT / "docs/python.md").read_text().partition("| Kind | Names |")[2].partition("\n\n")[0]
    )
    names = {name.rpartition(".")[2] for name in re.findall(r"`([A-Za-z_][\w.]*)`", table)}
    owners = sw, sw.Tensor, sw.Storage, sw.autograd, sw.testing
    assert "quantize_mx" in names
    assert {name for name in names if not any(hasattr(owner, name) for owner in owners)} == set()
