"""The sequential test: after each round, a change is worse, better, cleared, too noisy, or still open."""

import math
from dataclasses import dataclass
from typing import Literal

from drperf.perf.judge.estimate import Estimate, critical

# The family-wise false-positive rate of one PR, over all cells, metrics, baselines and looks.
ALPHA = 0.002
# Enough to confirm 5% where each process varies by 3%, allowing for heavy tails.
MAX_ROUNDS = 80
# Bimodal timings mimic a slowdown in a quarter of the rounds; six in a row is 1 in 4,096.
CONFIRM_ROUNDS = 6
# Many cells have two timing levels less than this far apart, so a smaller change takes three more rounds.
CLOSE_LEVELS = math.log(1.08)
CLOSE_LEVELS_ROUNDS = 3
# Clearing must rule out a change of this many thresholds: 5% for 3%.
DESIGN = 5 / 3
# The standard errors required to clear, per threshold of single-round noise, within the bounds below.
# A noisier cell gets more looks at being cleared, so each must be stricter.
CLEAR_SES = 5
LEAST_CLEAR_SES, MOST_CLEAR_SES = 2.2, 3.5
# Stopping for futility must rule out, by this many standard errors, any change that the last round could confirm.
FUTILITY_SES = 2.5
# From this round on, an estimate just under the threshold counts as under it.
PATIENCE = 9
GROSS = math.log(2)

Answer = Literal["worse", "better", "cleared", "noisy", "open"]


@dataclass(frozen=True, slots=True)
class SequentialRule:
    """A sequential test. `threshold` is a log ratio, and `tests` is the number of tests that share ALPHA."""

    threshold: float
    tests: int
    screen: int = 2
    confirm: int = CONFIRM_ROUNDS
    # A lenient rule clears any estimate under the threshold, and runs no extra rounds to confirm an improvement.
    lenient: bool = False
    seeks_wins: bool = True

    def alpha(self, rounds: int) -> float:
        """Return this look's significance level (alpha spending). All looks sum to at most ALPHA / tests."""
        look = max(rounds - self.confirm, 0) + 1
        return ALPHA / self.tests * 5 / ((look + 4) * (look + 5))

    def surely_above_zero(self, found: Estimate) -> bool:
        extra = CLOSE_LEVELS_ROUNDS if found.mean < CLOSE_LEVELS and not self.lenient else 0
        return found.rounds >= self.confirm + extra and found.mean > found.margin(self.alpha(found.rounds))

    def is_past_threshold(self, found: Estimate) -> bool:
        """Whether the whole 95% interval is above the threshold. Such a change is never excused as noise."""
        return found.interval[0] > math.expm1(self.threshold)

    def is_too_noisy(self, found: Estimate) -> bool:
        """Whether even the last round could not confirm a change of DESIGN thresholds."""
        return found.rounds >= PATIENCE and self._final_margin(found) > DESIGN * self.threshold

    def detectable(self, found: Estimate) -> float:
        """Return the minimum detectable change for these rounds, at 90% power."""
        needed = max(self.threshold, found.margin(self.alpha(found.rounds))) + 1.28 * found.wary_se
        return math.expm1(min(needed, 100))

    def answer(self, found: Estimate, last: bool = False) -> Answer:
        """Decide from the estimate so far. With `last`, ask for no more rounds to screen or confirm an improvement."""
        if found.mean >= self.threshold and self.surely_above_zero(found):
            return "worse"
        if found.mean <= -self.threshold:
            if self._is_improvement(found):
                return "better"
            is_likely = -found.mean > 2 * found.wary_se
            if self.seeks_wins and is_likely and not (self.lenient or last) and found.rounds < PATIENCE:
                return "open"
        if self._clears(found, last):
            return "cleared"
        return "noisy" if found.rounds >= MAX_ROUNDS or self._is_futile(found) else "open"

    def _is_improvement(self, found: Estimate) -> bool:
        """Whether an improvement is confirmed. It blocks nothing, so every look uses the first look's alpha."""
        needed = 2 if self.lenient or found.mean <= -GROSS else self.confirm
        return found.rounds >= needed and -found.mean > found.margin(self.alpha(self.confirm))

    def _clears(self, found: Estimate, last: bool) -> bool:
        if self.lenient:
            return found.mean < self.threshold and (found.rounds >= self.screen or last)
        under = found.mean + (found.se if found.rounds < PATIENCE else 0) < self.threshold
        # A single round may be an outlier, so it clears only if it is close to zero.
        enough = found.rounds >= max(self.screen, 2) or (self.screen == 1 and abs(found.mean) < self.threshold / 2)
        spread = found.se * math.sqrt(found.rounds) / self.threshold if self.threshold else math.inf
        ses = min(max(CLEAR_SES * spread, LEAST_CLEAR_SES), MOST_CLEAR_SES)
        return (enough or last) and under and found.mean + ses * found.se < DESIGN * self.threshold

    def _is_futile(self, found: Estimate) -> bool:
        """Whether to stop for futility: the remaining rounds could neither clear nor confirm the change."""
        too_wide = found.rounds >= PATIENCE and MOST_CLEAR_SES * found.se_after(MAX_ROUNDS) > DESIGN * self.threshold
        return too_wide and found.mean + FUTILITY_SES * found.wary_se < self._final_margin(found)

    def _final_margin(self, found: Estimate) -> float:
        """Return the smallest change that the last round could confirm at this noise level."""
        final_df = found.df + max(MAX_ROUNDS - found.rounds, 0)
        return critical(self.alpha(MAX_ROUNDS), final_df) * found.se_after(MAX_ROUNDS)
