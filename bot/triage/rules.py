"""Patterns for the failure lines of common tools. The first rule that matches a line wins."""

import re
from dataclasses import dataclass
from enum import IntEnum

from drperf.perf.patterns import Expression


class Rank(IntEnum):
    """How informative a line is, most first."""

    OWN = 0
    RUNNER = 1
    VERDICT = 2
    """A test runner's final result, after its own retries."""
    TEST = 3
    BUILD = 4
    CAUSE = 5
    VAGUE = 6
    OUTCOME = 7
    """A bare failure, such as an exit code, with no subject or cause."""


@dataclass(frozen=True)
class LogRule:
    """A pattern, tried only on lines that contain one of its `words`. With no `rank`, a match ignores the line.

    The group `subject` names what failed, and is compared verbatim. The group `message` is compared without its
    addresses, times and the like. With neither, the whole line is the message.
    """

    name: str
    rank: Rank | None
    words: tuple[str, ...]
    pattern: re.Pattern[str] | Expression
    infrastructure: bool = False


def _rule(name: str, rank: Rank | None, words: str, *patterns: str, infrastructure: bool = False) -> list[LogRule]:
    return [LogRule(name, rank, tuple(words.split("|")), re.compile(pattern), infrastructure) for pattern in patterns]


_NOISE = _rule(
    "noise",
    None,
    "error|fail|fatal|timed out|timeout|connect|resol|sig|rate limit|no space|killed",
    r"^\++ (?!Timeout \+)",
    r"^(?:##\[(?:warning|debug|command|notice)\]|\[command\]|(?:WARNING|[Ww]arning)\b|npm (?:WARN|warn)|W: )",
    r"^(?:PASSED|XFAIL|XPASS|SKIPPED|RERUN)\b|^(?=\S*::)\S+ .*\b(?:PASSED|XFAIL|XPASS|SKIPPED|RERUN)\b",
    r" \.\.\. (?:ok|skipped.*|expected failure)$",
    r"^(?:>\s+)?(?:raise|except|def|class|with|assert|if|elif|return|echo|print|import|from|self\.\w+)[ (]|^# ",
    r"^\S+:\d+(?::\d+)?: (?:\w*[Ww]arning|note):",
    r"^ERROR: pip's dependency resolver does not currently",
)

_TEST_ID = r"(?P<subject>(?=[^\s:]+(?:::|\.py\b))[^\s\[]+(?:\[.*?\](?=\s|$))?)"
_TESTS = [
    *_rule("test retries", Rank.VERDICT, "fail", r"(?i)\bfailed consistently: (?P<subject>.+)"),
    *_rule(
        "pytest",
        Rank.TEST,
        "fail|error",
        rf"^(?:\[gw\d+\] \[ *\d+%\] )?(?:SUB)?(?:FAILED|ERROR) (?:\[[\d.]+s\] )?{_TEST_ID}(?: - (?P<message>.*))?\s*$",
        rf"^{_TEST_ID} (?:<- \S+ )?(?:FAILED|ERROR)\b",
        r"^_+ ERROR collecting (?P<subject>\S+) _+$",
    ),
    *_rule("unittest", Rank.TEST, "fail|error", r"^(?:FAIL|ERROR)(?: \[[\d.]+s\])?: (?P<subject>\w+ \([\w.]+\).*)"),
    *_rule("gtest", Rank.TEST, "fail", r"^\[  FAILED  \] (?P<subject>[\w/]+\.[\w/]+)"),
    *_rule("ctest", Rank.TEST, "fail|timeout|segfault", r"^\d+ - (?P<subject>\S+) \((?:Failed|Timeout|SEGFAULT)\)"),
    *_rule("go test", Rank.TEST, "fail", r"^--- FAIL: (?P<subject>\S+)"),
    *_rule("cargo test", Rank.TEST, "fail", r"^test (?P<subject>\S+) \.\.\. FAILED"),
    *_rule("test file", Rank.TEST, "fail", r"^FAIL:? +(?P<subject>\S*[/.]\S+)"),
    # A row of a benchmark's or checker's table.
    *_rule("check", Rank.TEST, "fail", r"^(?P<subject>[\w./-]+) +(?P<message>FAIL(?:ED)?: .*)"),
    *_rule("check", Rank.TEST, "fail", r"^(?P<subject>[\w./-]+) - (?P<message>(?i:failed)\b.*)"),
    *_rule("check", Rank.TEST, "regression", r"^REGRESSION\b"),
]

_RUNNER = _rule(
    "runner",
    Rank.RUNNER,
    "runner",
    r"The runner has received a shutdown signal|runner\b.{0,80} lost communication with the server",
    r"The job was not acquired by Runner|The hosted runner encountered an error",
    infrastructure=True,
)

_SERVICES = [
    *_rule("disk", Rank.CAUSE, "no space|disk quota", r"(?i)no space left on device|disk quota exceeded"),
    *_rule(
        "network",
        Rank.CAUSE,
        "resol|connect|timed out|timeout|unreachable|getaddrinfo|not known",
        r"(?i)could not resolve host|temporary failure (?:in name resolution|resolving)|name or service not known"
        r"|connection (?:reset by peer|timed out|broken)|network is unreachable|\bread (?:operation )?timed out"
        r"|TLS handshake timeout|\bi/o timeout|Client\.Timeout exceeded|\bECONNRESET\b|\bEAI_AGAIN\b"
        r"|failed to connect to (?!localhost|127\.)\S+ port \d+|remote end closed connection",
    ),
    *_rule(
        "server error",
        Rank.CAUSE,
        "error|gateway|unavailable|http|many req",
        r"(?i)\b50[0234]:? \(?(?:server error|internal server error|bad gateway|service (?:temporarily )?unavailable"
        r"|gateway time-?out)|\b429:? \(?(?:client error|too many requests)|returned error: (?:50[0234]|429)\b"
        r"|\bHTTP(?: error)? (?:50[0234]|429)\b|CondaHTTPError: HTTP 000",
    ),
    *_rule(
        "rate limit",
        Rank.CAUSE,
        "rate limit|toomany",
        r"(?i)rate limit exceeded|exceeded a secondary rate limit|toomanyrequests|reached your.{0,20} pull rate limit",
    ),
    *_rule("git", Rank.CAUSE, "fatal|error", r"RPC failed;|fatal: early EOF|remote end hung up unexpectedly"),
    *_rule(
        "actions service",
        Rank.CAUSE,
        "download|could not be found|artifact",
        r"Failed to (?:resolve action download info|download (?:action|archive))|An action could not be found at"
        r"|Failed to (?:CreateArtifact|FinalizeArtifact|ListArtifacts): (?:Failed|Unable) to make request",
    ),
    *_rule(
        "docker",
        Rank.CAUSE,
        "docker|device driver",
        r"Cannot connect to the Docker daemon|could not select device driver",
    ),
    *_rule("apt", Rank.CAUSE, "e: ", r"^E: (?:Could not get lock|Failed to fetch|Unable to acquire the dpkg)"),
    *_rule(
        "gpu",
        Rank.CAUSE,
        "nvidia|nvml|ecc error|cuda",
        r"NVIDIA-SMI has failed|Failed to initialize NVML|uncorrectable ECC error|No CUDA GPUs are available"
        r"|Found no NVIDIA driver|CUDA driver initialization failed|nvidia-container-cli: .*error",
    ),
]

_FILE = r"(?:\S*[/\\])?(?P<subject>[\w.+-]+\.\w+)"
_BUILDS = [
    *_rule(
        "compiler",
        Rank.BUILD,
        "error",
        rf"^{_FILE}(?::\d+(?::\d+)?:|\(\d+(?:,\d+)?\) ?:) (?:fatal |catastrophic )?error\b:?(?P<message>.*)",
        r"^error\[E\d+\]: |^CMake Error\b|\berror LNK\d+",
        r"^\S*\b(?:ld(?:\.\w+)?|lld|cc1plus|nvcc|ptxas) ?: (?:fatal )?error",
    ),
    *_rule(
        "linker",
        Rank.BUILD,
        "undefined|multiple def",
        r"(?P<message>(?:undefined reference to|multiple definition of) .*)",
    ),
    *_rule("linter", Rank.BUILD, ".py", r"^(?:\./)?(?P<subject>\S+\.pyi?):\d+:\d+: (?P<message>[A-Z]+\d{2,4}\b.*)"),
    *_rule("linter", Rank.BUILD, "would reformat", r"(?i)^would reformat:? (?P<subject>\S+)"),
    *_rule("linter", Rank.BUILD, "lint for", r"^>>> Lint for (?P<subject>\S+):"),
    *_rule("linter", Rank.BUILD, "...fail", r"^(?P<subject>\w[^.]*)\.{3,}Failed$"),
    *_rule("linter", Rank.BUILD, "error", r"^Error \([A-Z][\w-]*\) \S"),
    *_rule("ninja", Rank.CAUSE, "fail", r"^FAILED: (?:\[code=\d+\] )?(?P<subject>\S*[/.]\S+)"),
]

_OUTCOMES = _rule(
    "outcome",
    Rank.OUTCOME,
    "error|fail|exit|cancel|stopped",
    r"^(?:Error: )?(?:Process completed with exit code|(?:The operation|The job|The run|A task) was cancel"
    r"|The process '.*' failed with|Final attempt failed|Child_process exited|Attempt \d+ failed"
    r"|Executing the custom container implementation failed|(?:Error: )?failed to run script step)",
    r"(?i)^(?:\[\w+\] |error: )?(?:step )?(?:script|step|process|command) (?:exited|terminated|failed) with "
    r"(?:non-zero )?(?:exit )?code:? \d",
    r"^(?:g?make(?:\[\d+\])?: \*\*\* \[|ninja: build stopped|collect2: error|error: subprocess-exited-with-error)",
    r"(?i)^(?:error:? )?(?:the )?(?:process|command|script|job|step|build|tests?)? ?"
    r"(?:exited|failed|finished|returned)?[ :]*(?:with )?(?:non-zero |error )?exit(?: code| status)?:? \d+\W*$",
    r"^=* ?\d+ (?:failed|errors?)\b.* in [\d.]+s|^FAILED \((?:failures|errors)=|^Found \d+ errors?\b",
    r"(?i)^(?:error: ?)?(?:build|tests?|job|command|some tests) failed\W*$",
)

_CAUSES = [
    *_rule(
        "timeout",
        Rank.CAUSE,
        "timed out|maximum execution|timeout",
        r"has timed out|exceeded the maximum execution time|^\++ Timeout \++$|(?i:\btimed out after \d)",
    ),
    *_rule(
        "crash",
        Rank.CAUSE,
        "segmentation|core dumped|fatal|sig|killed|terminate called|sanitizer|panic|assert",
        r"(?P<message>Segmentation fault|(?:Aborted|Illegal instruction|Bus error|point exception) +\(core dumped)",
        r"^Fatal Python error: |^Windows fatal exception|^terminate called |^panic: |^thread '.*' panicked at",
        r"(?i:signal|killed by|died with|exit).{0,20}\bSIG(?:SEGV|ABRT|IOT|KILL|BUS|ILL|FPE)\b",
        r"^Killed$|: +\d+ Killed\b",
        r"(?P<message>(?:ERROR|SUMMARY): \w+Sanitizer: [\w-]+)|Assertion [`'].*['`] failed",
    ),
    *_rule(
        "python",
        Rank.CAUSE,
        "error|exception|interrupt|exit|fail|unsupported|expired",
        r"^(?:E +)?(?P<message>(?:\w+\.)*(?:\w*(?:Error|Exception)(?<!^Error)|[A-Z]\w+(?:Failed|Failure|Expired)"
        r"|Unsupported|KeyboardInterrupt|SystemExit)(?:: .*|:?$))",
        r"^!+ (?P<message>KeyboardInterrupt) !+$",
    ),
    *_rule("pytest", Rank.CAUSE, "assert|fail", r"^E +(?P<message>assert .*|Failed: .*)"),
    *_rule(
        "pip",
        Rank.CAUSE,
        "error",
        r"^ERROR: (?:No matching distribution|Could not (?:find a version|install|build|open)|Cannot install"
        r"|Failed (?:building|to build)|ResolutionImpossible|Invalid requirement|THESE PACKAGES DO NOT MATCH)",
    ),
    *_rule("pip", Rank.CAUSE, "no solution", r"No solution found when resolving"),
    *_rule("apt", Rank.CAUSE, "e: ", r"^E: \w"),
    *_rule("docker", Rank.CAUSE, "error", r"Error response from daemon: |^ERROR: failed to (?:solve|build)"),
    *_rule("git", Rank.CAUSE, "fatal|conflict|error", r"^fatal: |^CONFLICT \(|^error: (?:could not apply|pathspec)"),
    *_rule(
        "shell",
        Rank.CAUSE,
        "not found|no such file|permission denied|unbound var",
        r": (?:line )?\d+: (?P<message>.*(?:not found|No such file or directory|Permission denied|unbound variable))$",
        r"^[\w/.-]+: .*(?:command not found|: No such file or directory|: Permission denied)$",
    ),
]

_VAGUE = _rule(
    "error",
    Rank.VAGUE,
    "error|fatal|fail|err!",
    r"^(?:[\w./+-]+: )?(?:\[?(?:ERROR|FATAL)\b\]?:?|(?:[Ee]rror|[Ff]atal):|::error\b|npm (?:ERR!|error)) ?\S",
    r"^(?:FAILED|FAIL|Failed to)\b.{4}|\bfailed!",
)

# Pip only warns when its last try fails, and then says that the package does not exist.
_LAST_TRY = _rule(
    "network",
    Rank.CAUSE,
    "retrying",
    r"^WARNING: Retrying \(Retry\(total=0\b.* (?P<message>connection broken by '\w+)",
    infrastructure=True,
)

RULES = (
    *_LAST_TRY,
    *_NOISE,
    *_RUNNER,
    *_TESTS,
    *_BUILDS,
    *(LogRule(rule.name, rule.rank, rule.words, rule.pattern, infrastructure=True) for rule in _SERVICES),
    *_OUTCOMES,
    *_CAUSES,
    *_VAGUE,
)
# What a step itself reports with `##[error]`, in words that no rule knows.
ANNOTATION = LogRule("annotation", Rank.CAUSE, (), re.compile(r"\S"))
LAST_WORDS = LogRule("last words", Rank.VAGUE, (), re.compile(r"\S"))
