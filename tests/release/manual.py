"""Reads the manual as a user does."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, heading, language="sh"):
    """The code blocks in that language between a heading and the next."""
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^##+ |\Z)", (ROOT / "docs" / page).read_text(), re.M | re.S)[1]
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.M | re.S)
