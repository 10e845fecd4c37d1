"""What each release left behind, in a folder named after its version."""

import re
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
RELEASES = sorted(FIXTURES.glob("*.*"), key=lambda folder: [int(part) for part in re.findall(r"\d+", folder.name)])
