import ast
from pathlib import Path

import steadysight

ORDER = [
    "scene",
    "data",
    "metrics",
    "simulation",
    "lidar",
    "corruptions",
    "camera",
    "defences",
    "fusion",
    "deploy",
    "attacks",
    "training",
    "safety",
    "signs",
    "flow",
    "audit",
    "cli",
]


def test_imports_run_one_way():
    root = Path(steadysight.__file__).parent
    for path in root.glob("*/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("steadysight."):
                assert ORDER.index(node.module.split(".")[1]) <= ORDER.index(path.parent.name), path
