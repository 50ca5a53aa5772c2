"""The README and the manual say what the code does. The manual's build runs the notebooks."""

import ast
import json
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(p for p in DOCS.rglob("*.md") if "_build" not in p.parts)]

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def blocks(page):
    """Return a page's Python blocks, padded so that tracebacks give the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


def printed_errors(capsys):
    return [float(error) for error in re.findall(r"RMSE ([\d.]+)", capsys.readouterr().out)]


@pytest.mark.parametrize(
    "page", [*filter(blocks, PAGES)], ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_python_blocks_run_without_warnings(page, tmp_path, monkeypatch, capsys):
    if any("import torch" in block for block in blocks(page)):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    for block in blocks(page):
        exec(compile(block, page, "exec"), namespace)
    plt.close("all")
    if page == ROOT / "README.md":
        satellite, field, trees, defaults = printed_errors(capsys)
        assert field < 0.5 * satellite
        assert defaults < 0.9 * trees


def test_the_example_beats_its_base_model(capsys):
    runpy.run_path(str(DOCS / "example.py"))
    base, field = printed_errors(capsys)
    assert field < 0.9 * base


def test_troubleshooting_quotes_real_messages():
    strings = "\n".join(
        node.value
        for module in (ROOT / "src").rglob("*.py")
        for node in ast.walk(ast.parse(module.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    page = (DOCS / "troubleshooting.md").read_text(encoding="utf-8")
    page = re.sub(r"\| Symptom .*?\n\n", "", page, flags=re.DOTALL)
    cells = " ".join(re.findall(r"^\| (`.*?`) \|", page, re.MULTILINE))
    quotes = [part for quote in re.findall("`(.*?)`", cells) for part in quote.split(" … ")]
    assert quotes
    assert [quote for quote in quotes if quote not in strings] == []


@pytest.mark.parametrize("path", sorted(DOCS.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_are_stored_without_outputs(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    assert not any(cell.get("outputs") for cell in cells)
