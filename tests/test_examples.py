"""Each example, in a small form."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import trimesh

FOLDER = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments, "--out", "picture.png"])
        monkeypatch.syspath_prepend(FOLDER)
        runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
        assert plt.imread("picture.png").std() > 0.01
        return capsys.readouterr().out

    return run


def test_heart(run):
    rows = [line.split() for line in run("heart", "--n", "1000").splitlines()[3:6]]
    assert [row[0] for row in rows] == ["rotated", "scaled", "embedded"]
    assert all(float(row[5].rstrip("%")) < 5 for row in rows)


def test_meshes(run):
    trimesh.creation.box([1, 2, 3]).export("a.obj")
    trimesh.creation.box([30, 10, 20]).export("b.off")
    assert "distortion 0.0000" in run("meshes", "a.obj", "b.off", "--n", "600")


@pytest.mark.parametrize(
    "name", sorted({path.stem for path in FOLDER.glob("*.py")} - {"heart", "meshes", "script"})
)
@pytest.mark.filterwarnings(
    "ignore:The band reaches 0", "ignore:compare_kmeans found"
)  # Small runs are rough.
@pytest.mark.slow
def test_experiments(run, name):
    printed = run(name, "--small")
    assert "nan" not in printed.split()
    assert any(map(str.isdigit, printed))
