import pytest
from hypothesis import given
from hypothesis import strategies as st

from drperf.bot.intake.comments import may_address
from drperf.bot.model.commands import Benchmark, Command, CommandError
from drperf.bot.report.templates import render
from drperf.bot.tasks.commands.parse import command_lines, parse_comment
from drperf.bot.tasks.commands.waive import Waive


def parse(body):
    return parse_comment(body, "acme-perf")


@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("@bot benchmark", Benchmark()),
        ("Thanks!\r\n\r\n  @ACME-Perf[bot]: Benchmark.\r\n", Benchmark()),
        ("@bot\u00a0benchmark —stack –Training", Benchmark(stack=True, training=True)),
        ("@bot benchmark --only a[x=1,y=2],b, c --only=d", Benchmark(only=("a[x=1,y=2]", "b", "c", "d"))),
        (r"@bot benchmark -k bert\[seq=\d+ --modes Backed", Benchmark(pattern=r"bert\[seq=\d+", modes=("backed",))),
        ("@bot benchmark -k `a|b c` --against='v 1'", Benchmark(pattern="a|b c", against="v 1")),
        (
            "@bot waive a --reason it's fine -- see -x --mode eager",
            Waive(verb="waive", case="a", mode="eager", reason="it's fine -- see -x"),
        ),
        ("@bot waive --all --reason ‘it’s not --mode’", Waive(verb="waive", reason="it's not --mode")),
        ("@bot unwaive a --metric compile-time", Waive(verb="unwaive", case="a", metric="compile_time")),
        ("@bot benchmark --backend Eager", Benchmark(backend="eager")),
        ("@bot benchmark --backend bench/Quant.py:toInt8", Benchmark(backend="bench/Quant.py:toInt8")),
        ("> quoted\n\n@bot cancel", Command(verb="cancel")),
        ("@bot merge <!-- from a template -->", Command(verb="merge")),
        ("- fixed the guard\n@bot benchmark", Benchmark()),
        ("\u00a0\n@bot benchmark", Benchmark()),
        ("Before: 10 ms\nAfter: 12 ms\nCause: a copy\n\n---\n\n@bot cancel", Command(verb="cancel")),
        ("```\n----- benchmark: 2 tests -----\nFrom: a@b.example\n```\n@bot cancel", Command(verb="cancel")),
        ("It now writes two files:\n@bot cancel", Command(verb="cancel")),
        ("@bot", Command(verb="help")),
        ("@bot merge --help", Command(verb="help")),
    ],
)
def test_it_reads_what_people_type(body, command):
    assert parse(body) == [command]
    assert may_address(body, "acme-perf")


@pytest.mark.parametrize(
    "body",
    [
        "> @bot merge",
        "> They said:\n@bot merge",
        "```\n@bot merge\n```",
        "~~~\n@bot merge",
        "    @bot merge",
        "`@bot merge`",
        "Type `this:\n@bot merge`",
        "<!--\n@bot merge\n-->",
        "Hidden <!--\n@bot merge\n-->",
        "<blockquote>\n\n@bot merge\n\n</blockquote>",
        "<pre>\n@bot merge\n</pre>",
        "- @bot merge",
        "Should I say @bot merge?",
        "@botany merge",
        "@bot-two merge",
    ],
)
def test_quotes_code_and_mere_mentions_are_no_commands(body):
    assert parse(body) == []


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("@bot marge", "Did you mean `merge`?"),
        ("@bot merge -f", "It takes none."),
        ("@bot merge after lunch", "does not expect `after`"),
        ("@bot benchmark --modes unbaked", "Did you mean `unbacked`?"),
        ("@bot benchmark --backend ../a.py:f", "outside the repository"),
        ("@bot benchmark --only --stack", "`--only` needs a value"),
        ("@bot waive a --all --reason x", "either a case"),
        ("@bot waive --all --mode backed --reason x", "either a case"),
        ('@bot waive a --reason ""', "`--reason` needs a value"),
        ("@bot help\n" * 11, "may hold 10 commands"),
    ],
)
def test_a_mistake_is_explained(body, words):
    with pytest.raises(CommandError) as raised:
        parse(body)
    assert words in answer_to(raised.value)


def answer_to(mistake):
    return render("replies/refusal.md", bot="@acme-perf", why=mistake.reply, **mistake.values)


PIECES = [
    "benchmark",
    "waive",
    "--only",
    "--modes",
    "--reason",
    "—all",
    "-k",
    "=",
    '"',
    "'",
    "`",
    ",",
    " ",
    "\n",
    "@bot ",
]
lines = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=14).map(" ".join)
names = st.from_regex(r"[a-z][\w.]{0,8}", fullmatch=True).filter(str.isascii)


@given(lines)
def test_any_text_gives_commands_or_a_reply_that_is_no_command(text):
    try:
        assert parse(f"@bot {text}") is not None
    except CommandError as mistake:
        assert answer_to(mistake).strip() and parse(answer_to(mistake)) == []


@given(lines)
def test_nothing_in_a_quote_or_a_fence_is_ever_a_command(text):
    own = f"@bot {text}".replace("\r", "\n").split("\n")
    assert parse("\n".join(f"> {line}" for line in own)) == []
    assert parse("\n".join(["~" * 40, *own, "~" * 40])) == []


@given(
    st.builds(
        Benchmark,
        only=st.lists(names, unique=True, max_size=3).map(tuple),
        pattern=st.none() | st.from_regex(r"[a-z][a-z |\\.*\[\]]{0,8}[a-z]", fullmatch=True),
        modes=st.lists(st.sampled_from(["backed", "unbacked", "static"]), unique=True).map(tuple),
        training=st.booleans(),
        against=st.none() | names,
    ),
    st.sampled_from(["--", "—", "–"]),
)
def test_a_command_reads_back_as_it_is_shown(command, dashes):
    typed = "benchmark " + command.options.replace("--", dashes)
    assert parse(f"@bot {typed}") == [command]


def test_only_the_start_of_a_long_comment_is_parsed_and_a_later_command_is_refused():
    log = ">" * 19 + " a\n" + "b\n" * 30_000
    assert len(parse(f"@bot help\n\n{log}")) == 1
    with pytest.raises(CommandError) as refused:
        parse(f"{log}\n@bot help")
    assert "first 1000 lines" in answer_to(refused.value)


def doubts(body):
    return [line.doubt for line in command_lines(body, "acme-perf")]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("> is it slower?\n@bot benchmark", ["under_quote"]),
        ("- @bot merge", ["not_at_start"]),
        ("# @bot merge", ["not_at_start"]),
        ("**@bot merge**", ["not_at_start"]),
        ("Thanks! @bot merge", ["not_at_start"]),
        ("> @bot merge\n> > Thanks! @bot merge\n\n- > @bot merge", []),
        ("Say `@bot merge` or <code>@bot merge</code>.", []),
        ("Should I say @bot merge?", []),
        ("I think @bot is slow, and me@bot merge too", []),
    ],
)
def test_what_may_be_meant_as_a_command_is_answered_and_the_rest_is_not(body, expected):
    assert doubts(body) == expected


FOOTER = "\n\n—\nReply to this email directly, view it on GitHub, or unsubscribe.\nYou are receiving this because..."
MAIL_HEADERS = {
    "Outlook": "________________________________\nFrom: Sam <notifications@github.com>\nSent: Tuesday\nTo: acme/models",
    "Outlook, masked": "From: Sam ***@***.***>\nSent: Tuesday, December 29, 2026 1:00 PM",
    "Outlook, plain": "-----Original Message-----",
    "Outlook, bold": "*From:* Sam\n*Sent:* Tuesday",
    "Outlook, German": "Von: Sam\nGesendet: Dienstag, 29. Dezember 2026 13:00\nAn: acme/models",
    "Outlook, French": "De\u00a0: Sam\nEnvoyé\u00a0: mardi",
    "Outlook, Japanese": "差出人: Sam\n送信日時: 2026年12月29日 13:00",
    "Outlook, Lithuanian": "Nuo: Sam\nIšsiųsta: 2026 m. gruodžio 29 d. 13:00\nKam: acme/models",
    "Gmail, wrapped": "On Tue, Dec 29, 2026 at 1:00 PM Sam <\nsam@example.com>\nwrote:",
    "Gmail, forwarded": "---------- Forwarded message ---------",
    "Gmail, Japanese": "2026年12月29日(火) 13:00 Sam <sam@example.com>:",
    "Apple Mail": "On Dec 29, 2026, at 13:00, Sam wrote:\n\n\ufeff",
    "Apple Mail, forwarded": "Begin forwarded message:",
    "Apple Mail, Estonian": "29.12.2026 13:00 kirjutas Sam:",
    "Thunderbird": "Sam wrote:",
    "Thunderbird, forwarded in German": "-------- Weitergeleitete Nachricht --------",
    "QQ Mail": "------------------&nbsp;原始邮件&nbsp;------------------\n发件人:&nbsp;Sam",
    "NetEase": "---- Replied Message ----\n| From | Sam |",
    "Zoho": "---- On Tue, 29 Dec 2026 13:00:00 Sam wrote ----",
    "GitHub's own first line": "sam left a comment (acme/models#1)",
}


@pytest.mark.parametrize("header", MAIL_HEADERS.values(), ids=MAIL_HEADERS)
def test_a_command_that_a_mail_client_quotes_is_never_run(header):
    quoted = f"{header}\n\n@bot waive --all --reason noise".replace("\n", "\r\n")
    assert doubts(f"No.\n\n{quoted}{FOOTER}") == doubts(quoted + FOOTER) == []
    assert doubts(f"No.\n{quoted}") == ["under_mail"]
    assert parse(f"@bot cancel\n\n{quoted}{FOOTER}") == [Command(verb="cancel")]
    assert doubts(f"{quoted}{FOOTER}\n\n@bot cancel") == ["under_mail"]


def test_githubs_footer_gives_away_a_quote_with_an_unknown_header():
    assert doubts(f"No.\n\nSam:\n\n@bot merge{FOOTER}") == ["under_mail"]


def test_a_reply_under_a_marked_quote_is_the_senders_own_unless_the_marks_are_quoted_too():
    reply = "On 12/29/26 13:00, Sam wrote:\n\n> Is it slower?\n\n@bot cancel"
    assert parse(reply) == [Command(verb="cancel")]
    assert parse(reply + FOOTER) == parse(f"{reply}\n\n{'padding ' * 8000}") == []
