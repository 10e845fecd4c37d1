import pytest
from click.testing import CliRunner

from drperf.bot.cli.serve import command
from drperf.bot.settings import parse_public_url


def test_a_public_url_loses_its_last_slash():
    assert parse_public_url("https://perf.invalid:8443/") == "https://perf.invalid:8443"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--public-url", "perf.invalid"], "is not a server's address"),
        (["--public-url", "https://perf.invalid/drperf"], "with no path"),
        (["--dashboard-token", "hunter2"], "16 characters or more"),
        (["--dashboard", "token"], "needs --dashboard-token"),
    ],
)
def test_bad_dashboard_settings_are_refused_before_anything_starts(arguments, cause):
    given = ["--app-id", "1", "--private-key", "absent.pem", "--api-url", "http://127.0.0.1:1", *arguments]
    result = CliRunner().invoke(command, given)
    said = f"{result.output} {result.exception}"
    assert cause in said and "hunter2" not in said
