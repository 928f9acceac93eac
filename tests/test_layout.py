"""The table in CONTRIBUTING.md is true."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_point_down():
    table = (
        (ROOT / "CONTRIBUTING.md").read_text().split("| in `mmspace/`")[1].split("\n\n")[0].splitlines()[2:]
    )
    depth = {
        name: row for row, line in enumerate(table) for name in re.findall(r"`(\w+)", line.split("|")[1])
    }
    for path in (ROOT / "mmspace").rglob("*.py"):
        own = path.relative_to(ROOT / "mmspace").parts[0].removesuffix(".py")
        for imported in re.findall(r"from mmspace\.(\w+)", path.read_text()):
            assert depth[imported] >= depth.get(own, 0), f"{path} imports {imported}"
