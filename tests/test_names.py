"""A search for a class's name finds one class."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_two_classes_of_the_shipped_source_share_a_name():
    places = defaultdict(list)
    for file in (file for package in ("bot", "perf") for file in sorted((ROOT / package).rglob("*.py"))):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(f"{file.relative_to(ROOT)}:{node.lineno}")

    assert places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
