"""The sequential rule: after each round a change is real, cleared, hopeless, or worth another round."""

import math
from dataclasses import dataclass
from typing import Literal

from perf.judge.estimate import Estimate

# The chance that noise alone passes the test anywhere in one PR: all cells, metrics, baselines and looks.
ALPHA = 0.002
MAX_ROUNDS = 20
# A process that lands on one of two levels mimics a slowdown in a quarter of the rounds; six in a row is 1 in 4,096.
CONFIRM_ROUNDS = 6
# Clearing must rule out a change of this many thresholds (5% for 3%) by this many standard errors.
DESIGN = 5 / 3
CLEAR_SES = 2.2
# From here on, an estimate just under the threshold is taken at its word.
PATIENCE = 9
GROSS = math.log(2)

Answer = Literal["worse", "better", "cleared", "noisy", "open"]


@dataclass(frozen=True, slots=True)
class Rule:
    """`threshold` is a log ratio, and `tests` the number of tests that share ALPHA."""

    threshold: float
    tests: int
    screen: int = 2
    confirm: int = CONFIRM_ROUNDS
    # A lenient rule clears whatever is under the threshold, and spends no round on a win.
    lenient: bool = False

    def alpha(self, rounds: int) -> float:
        """This look's share. The shares of all looks add up to one, however many rounds are ever added."""
        look = max(rounds - self.confirm, 0) + 1
        return ALPHA / self.tests * 5 / ((look + 4) * (look + 5))

    def surely_above_zero(self, found: Estimate) -> bool:
        return found.rounds >= self.confirm and found.mean > found.margin(self.alpha(found.rounds))

    def detectable(self, found: Estimate) -> float:
        """The change that these rounds would have confirmed nine times in ten."""
        needed = max(self.threshold, found.margin(self.alpha(found.rounds))) + 1.28 * found.wary_se
        return math.expm1(min(needed, 100))

    def answer(self, found: Estimate, last: bool = False) -> Answer:
        """`last` says that no more rounds will come, so that only a suspect stays open."""
        if found.mean >= self.threshold and self.surely_above_zero(found):
            return "worse"
        if found.mean <= -self.threshold:
            if self._is_win(found):
                return "better"
            if not (self.lenient or last) and found.rounds < PATIENCE:
                return "open"
        if self._clears(found, last):
            return "cleared"
        return "noisy" if found.rounds >= MAX_ROUNDS or self._hopeless(found) else "open"

    def _is_win(self, found: Estimate) -> bool:
        """A win blocks nothing, so each look may have the first look's share."""
        needed = 2 if self.lenient or found.mean <= -GROSS else self.confirm
        return found.rounds >= needed and -found.mean > found.margin(self.alpha(self.confirm))

    def _clears(self, found: Estimate, last: bool) -> bool:
        if self.lenient:
            return found.mean < self.threshold and (found.rounds >= self.screen or last)
        under = found.mean + (found.se if found.rounds < PATIENCE else 0) < self.threshold
        if last and found.rounds < PATIENCE:
            return under
        # One round cannot show that it is an outlier, so it must look like no change at all.
        enough = found.rounds >= max(self.screen, 2) or (self.screen == 1 and abs(found.mean) < self.threshold / 2)
        return enough and under and found.mean + CLEAR_SES * found.se < DESIGN * self.threshold

    def _hopeless(self, found: Estimate) -> bool:
        """Whether all the rounds that are left could neither clear nor confirm it."""
        final_se = found.se * math.sqrt(found.rounds / MAX_ROUNDS)
        too_wide = CLEAR_SES * final_se > DESIGN * self.threshold
        return found.rounds >= PATIENCE and too_wide and found.mean < found.se
