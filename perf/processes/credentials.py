"""Recognizes the variables and files that PR code must not inherit."""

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
_SECRET_FILE = re.compile(
    r"\.env([._-].*|rc)?|.*\.(env|pem|key|p12|pfx|jks|keystore|ppk|kdbx|tfvars|tfstate)|id_(rsa|dsa|ecdsa|ed25519).*"
    r"|\.(ssh|aws|azure|gnupg|kube|docker|netrc|npmrc|pypirc|pgpass|s3cfg|boto|htpasswd)|kubeconfig|kaggle\.json"
    r"|(.*[._-])?(secrets?|credentials?|creds|passwords?|service[_-]account|api[_-]?keys?)"
    r"(([._-].*)?\.(json|ya?ml|toml|ini|cfg|txt))?|(.*[._-])?token|stored_tokens|(.*[._-])?(access|auth|api|hf)_token\..*",
    re.I,
)
_SECRET_CONTENT = re.compile(rb"PRIVATE KEY-----\s*(\\n)?[\w+/]{4}|(gh[pousr]_|github_pat_|hf_)[A-Za-z0-9]{20}")


def is_credential_file(name: str) -> bool:
    """Whether the name of a file or folder suggests credentials."""
    return bool(_SECRET_FILE.fullmatch(name))


def holds_credential(content: bytes) -> bool:
    """Whether the content has a private key, or a GitHub or Hugging Face token."""
    return bool(_SECRET_CONTENT.search(content))


def without_credentials(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if not _SECRET_NAME.search(name) and not _SECRET_VALUE.search(value)
    }
