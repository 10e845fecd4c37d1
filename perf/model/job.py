"""A job: a self-contained measurement request that any runner can execute."""

import base64
import binascii
import zlib

from pydantic import Field, ValidationError

from drperf.perf.errors import InputError
from drperf.perf.model.bisection import Bisection
from drperf.perf.model.case import Case, CellKey, Device
from drperf.perf.model.comparison import Comparison, Waiver
from drperf.perf.model.evidence import Round
from drperf.perf.model.sameness import Sameness
from drperf.perf.value import Value


class Job(Value):
    comparison: Comparison
    rounds: tuple[Round, ...] = Field(default=(), description="Already taken")
    at_least: int = Field(default=0, description="New rounds of every cell on every tree, even where all is settled")
    at_most: int | None = Field(default=None, description="New rounds of any one case")
    proves: bool = Field(default=True, description="It times no cell that it can prove to be the same program")
    audited: tuple[str, ...] = Field(default=(), description="The keys of cases that get `at_least` rounds even so")
    returns_records: bool = Field(default=False, description="It records its last tree, for later changes to use")
    fails_fast: bool = Field(default=False, description="It stops at the first finding that blocks")
    explains: bool = Field(default=False, description="It diagnoses every case of its one tree")
    explains_failures: bool = Field(default=True, description="It diagnoses what a change newly fails")
    bisects: bool = Field(default=False, description="Its trees are consecutive commits, and its pair is their ends")
    waivers: dict[str, tuple[Waiver, ...]] = Field(
        default_factory=dict, description="For a bisection, by commit. What they cover is not searched or explained."
    )
    seed: int = 0
    budget: float = Field(default=3600, description="Seconds after which no new round starts")
    device: Device | None = Field(default=None, description="None takes CUDA where there is one")
    python: str | None = Field(default=None, description="The measured interpreter; None takes the runner's own")

    @property
    def proofs(self) -> tuple[Sameness, ...]:
        """The answers that are known at its start. An audited case is proved afresh, which renews its record."""
        known = (*self.comparison.proofs, *(proof for taken in self.rounds for proof in taken.proofs))
        return tuple(proof for proof in known if proof.case not in self.audited)

    @property
    def cases_to_prove(self) -> list[Case]:
        """The cases that have a cell with neither an answer nor a timing, for some change."""
        comparison = self.comparison
        pairs = {(pair.base, pair.head) for pair in comparison.pairs if not pair.filtered and pair.base != pair.head}
        done = {(proof.case, proof.mode, proof.base, proof.head) for proof in self.proofs}
        cells = map(CellKey.parse, comparison.distrusted)
        done.update((cell.case, cell.mode, *pair) for cell in cells for pair in pairs)  # type: ignore[misc]
        for taken in (taken for taken in self.rounds if taken.is_timed):
            modes = {sample.mode for sample in taken.samples}
            done.update((taken.case, mode, *pair) for pair in pairs if set(pair) <= taken.trees for mode in modes)

        def is_open(case: Case) -> bool:
            is_unproved = any((case.key, mode, *pair) not in done for pair in pairs for mode in case.running_modes)
            return is_unproved or (self.returns_records and not pairs)

        return [case for case in comparison.cases if self.proves and not case.always_time and is_open(case)]

    def of_ends(self) -> "Job":
        """Return the job without the commits that a bisection may try, which leaves the trees that it must measure."""
        trees = self.comparison.trees
        ends = self.comparison.model_copy(update={"trees": (trees[0], trees[-1])})
        return self.model_copy(update={"comparison": ends}) if self.bisects else self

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
    bisection: Bisection | None = None
