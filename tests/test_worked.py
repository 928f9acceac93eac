"""The worked examples, each run on its own outside the checkout; and their pages quote them truly."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "arguments", "line", "least"),
    [
        ("assays", ["--n", "400"], "Right type with 5 pairs", 85),
        ("meshes", ["--n", "700"], "Right part", 90),
        ("graphs", [], "Right name", 90),
    ],
)
def test_examples_get_the_right_answer(monkeypatch, capsys, name, arguments, line, least):
    shutil.copy(ROOT / "examples" / "worked" / f"{name}.py", ".")
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(f"{name}.py", run_name="__main__")
    assert int(re.findall(rf"{line}: (\d+)%", capsys.readouterr().out)[-1]) >= least
    assert plt.imread(f"{name}.png").std() > 0.01


@pytest.mark.parametrize("name", ["assays", "meshes", "graphs", "embeddings"])
def test_pages_quote_their_examples(name):
    source = (ROOT / "examples" / "worked" / f"{name}.py").read_text().splitlines()
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "worked" / f"{name}.md").read_text(), re.DOTALL
    )
    quoted = {line.strip() for block in blocks for line in block.splitlines()}
    assert quoted
    assert quoted <= {line.strip() for line in source}
