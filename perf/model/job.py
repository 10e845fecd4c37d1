"""A job: a self-contained measurement request that any runner can execute."""

import base64
import binascii
import zlib

from pydantic import Field, ValidationError

from drperf.perf.errors import InputError
from drperf.perf.model.case import Device
from drperf.perf.model.comparison import Comparison
from drperf.perf.model.evidence import Round
from drperf.perf.value import Value


class Job(Value):
    comparison: Comparison
    rounds: tuple[Round, ...] = Field(default=(), description="Already taken")
    at_least: int = Field(default=0, description="New rounds of every cell on every tree, even where all is settled")
    at_most: int | None = Field(default=None, description="New rounds of any one case")
    explains: bool = Field(default=False, description="It diagnoses every case of its one tree")
    explains_failures: bool = Field(default=True, description="It diagnoses what a change newly fails")
    seed: int = 0
    budget: float = Field(default=3600, description="Seconds after which no new round starts")
    device: Device | None = Field(default=None, description="None takes CUDA where there is one")
    python: str | None = Field(default=None, description="The measured interpreter; None takes the runner's own")

    def pack(self) -> str:
        """Serialise as compressed base64, to be passed as a workflow input."""
        return base64.b64encode(zlib.compress(self.model_dump_json(exclude_defaults=True).encode(), 9)).decode()

    @staticmethod
    def unpack(text: str) -> "Job":
        """Decode a packed job. No size limit: workflow inputs expand to at most 51 MB, and the server's are trusted."""
        try:
            return Job.model_validate_json(zlib.decompress(base64.b64decode(text)))
        except (binascii.Error, zlib.error, ValidationError) as error:
            raise InputError(
                f"This is not a job that this drperf can read. Install the same version as the server's.\n{error}"
            ) from None


class Ending(Value):
    """How a job ended. A runner that dies leaves none."""

    settled: bool
    reason: str = Field(default="", description="Why it stopped before all was settled")
    missing_wheel: int | None = Field(default=None, description="The index of a tree whose wheel is not built yet")
