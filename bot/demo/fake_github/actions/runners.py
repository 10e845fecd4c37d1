"""Self-hosted runners. They are only listed: a run is driven or executed whatever runners there are."""

from dataclasses import dataclass


@dataclass
class FakeRunner:
    id: int
    name: str
    labels: list[str]
    online: bool = True
    busy: bool = False
