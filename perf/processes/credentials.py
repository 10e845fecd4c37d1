"""Tells the variables that PR code must not inherit."""

import re
from collections.abc import Mapping

_SECRET_NAME = re.compile(
    r"^(DRPERF|ACTIONS)_|^GITHUB_(ENV|OUTPUT|PATH|STATE|STEP_SUMMARY)$|^GIT_CONFIG_|SECRET|PASSW|PASSPHRASE|CREDENTIAL"
    r"|ASKPASS|CONNECTION_STRING|(TOKEN|KEY)S?(_|$|\d)"
    r"|(^|_)(AUTH|AUTHORIZATION|OAUTH|COOKIE|PAT|PASS|PEM|JWT|DSN|NETRC|WEBHOOK)(_|$)",
    re.I,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]+@|PRIVATE KEY-----|\b(gh[pousr]_|github_pat_)\w{20}"
    r"|(?i:(token|password|secret|signature|\bsig|(api|access|account)[-_]?key)=|authorization:)"
)


def without_credentials(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if not _SECRET_NAME.search(name) and not _SECRET_VALUE.search(value)
    }
