import pytest
from hypothesis import given
from hypothesis import strategies as st

from drperf.bot.intake.comments import may_address
from drperf.bot.model.commands import Benchmark, Command, CommandError
from drperf.bot.report.templates import render
from drperf.bot.tasks.commands.parse import parse_comment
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
