"""The sequential rule: after each round a change is real, cleared, hopeless, or worth another round."""

import math
from dataclasses import dataclass
from typing import Literal

from drperf.perf.judge.estimate import Estimate, critical

# The chance that noise alone passes the test anywhere in one PR: all cells, metrics, baselines and looks.
ALPHA = 0.002
# Enough to confirm 5% where each process varies by 3%, with room for heavy tails.
MAX_ROUNDS = 80
# A process that lands on one of two levels mimics a slowdown in a quarter of the rounds; six in a row is 1 in 4,096.
CONFIRM_ROUNDS = 6
# Levels this close are common enough for a PR to have many such cells, so a smaller change takes three more rounds.
CLOSE_LEVELS = math.log(1.08)
CLOSE_LEVELS_ROUNDS = 3
# Clearing must rule out a change of this many thresholds: 5% for 3%.
DESIGN = 5 / 3
# It must do so by this many standard errors for each threshold that one round varies by, within these bounds.
# A noisier cell gets more looks at being cleared, so each must be stricter.
CLEAR_SES = 5
LEAST_CLEAR_SES, MOST_CLEAR_SES = 2.2, 3.5
# Giving up early must rule out, by this many standard errors, any change that the last round could confirm.
FUTILITY_SES = 2.5
# From here on, an estimate just under the threshold is taken at its word.
PATIENCE = 9
GROSS = math.log(2)

Answer = Literal["worse", "better", "cleared", "noisy", "open"]


@dataclass(frozen=True, slots=True)
class SequentialRule:
    """`threshold` is a log ratio, and `tests` the number of tests that share ALPHA."""

    threshold: float
    tests: int
    screen: int = 2
    confirm: int = CONFIRM_ROUNDS
    # A lenient rule clears whatever is under the threshold, and spends no round on a win.
    lenient: bool = False
    seeks_wins: bool = True

    def alpha(self, rounds: int) -> float:
        """This look's share. The shares of all looks add up to one, however many rounds are ever added."""
        look = max(rounds - self.confirm, 0) + 1
        return ALPHA / self.tests * 5 / ((look + 4) * (look + 5))

    def surely_above_zero(self, found: Estimate) -> bool:
        extra = CLOSE_LEVELS_ROUNDS if found.mean < CLOSE_LEVELS and not self.lenient else 0
        return found.rounds >= self.confirm + extra and found.mean > found.margin(self.alpha(found.rounds))

    def is_past_threshold(self, found: Estimate) -> bool:
        """Whether the whole 95% interval is. Such a change never passes as noise."""
        return found.interval[0] > math.expm1(self.threshold)

    def is_too_noisy(self, found: Estimate) -> bool:
        """Whether even the last round could not confirm a change of DESIGN thresholds."""
        return found.rounds >= PATIENCE and self._final_margin(found) > DESIGN * self.threshold

    def detectable(self, found: Estimate) -> float:
        """The change that these rounds would have confirmed nine times in ten."""
        needed = max(self.threshold, found.margin(self.alpha(found.rounds))) + 1.28 * found.wary_se
        return math.expm1(min(needed, 100))

    def answer(self, found: Estimate, last: bool = False) -> Answer:
        """`last` says that no more rounds will come, so that none is asked for to screen a cell or to confirm a win."""
        if found.mean >= self.threshold and self.surely_above_zero(found):
            return "worse"
        if found.mean <= -self.threshold:
            if self._is_win(found):
                return "better"
            is_likely = -found.mean > 2 * found.wary_se
            if self.seeks_wins and is_likely and not (self.lenient or last) and found.rounds < PATIENCE:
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
        # One round cannot show that it is an outlier, so it must look like no change at all.
        enough = found.rounds >= max(self.screen, 2) or (self.screen == 1 and abs(found.mean) < self.threshold / 2)
        spread = found.se * math.sqrt(found.rounds) / self.threshold if self.threshold else math.inf
        ses = min(max(CLEAR_SES * spread, LEAST_CLEAR_SES), MOST_CLEAR_SES)
        return (enough or last) and under and found.mean + ses * found.se < DESIGN * self.threshold

    def _hopeless(self, found: Estimate) -> bool:
        """Whether all the rounds that are left could neither clear nor confirm it."""
        too_wide = found.rounds >= PATIENCE and MOST_CLEAR_SES * found.se_after(MAX_ROUNDS) > DESIGN * self.threshold
        return too_wide and found.mean + FUTILITY_SES * found.wary_se < self._final_margin(found)

    def _final_margin(self, found: Estimate) -> float:
        """The least change that the last round could confirm, at this noise."""
        final_df = found.df + max(MAX_ROUNDS - found.rounds, 0)
        return critical(self.alpha(MAX_ROUNDS), final_df) * found.se_after(MAX_ROUNDS)
