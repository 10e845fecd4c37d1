"""The edit rules, and the patches made of their insertions."""

import ast
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drperf.perf.diagnose.edits import Source
from drperf.perf.diagnose.patches import Insertion, edited, lines_of, original_line, unified_diff

MODEL = '"""Größen."""\nimport torch\n\n\ndef f(x, n):\n    s = "é"; y = x if n > 4 else -x\n    return y\n'


def first(edits, text):
    return edited(text, next(edits).insertions)


def in_function(*body):
    return "import torch\ndef f(x, n):\n" + "".join(f"    {line}\n" for line in body)


def applied(folder, name, old, patch):
    (folder / name).write_bytes(old.encode())
    (folder / "fix.patch").write_bytes(patch.encode())
    subprocess.run(["git", "apply", "--whitespace=nowarn", "fix.patch"], cwd=folder, check=True)
    return (folder / name).read_bytes().decode()


@pytest.mark.parametrize(
    "saved",
    [MODEL, MODEL.replace("\n", "\r\n"), "\ufeff" + MODEL, MODEL.replace("    ", "\t"), MODEL[:-1], MODEL + "\f\n"],
    ids=["clean", "CRLF", "BOM", "tabs", "no last newline", "form feed"],
)
@pytest.mark.parametrize("name", ["net.py", "my net.py", "größe.py"])
def test_git_applies_an_edit_however_the_file_was_saved(tmp_path, saved, name):
    new = first(Source(name, saved).default_branch(6, "n > 4", False, True), saved)
    assert applied(tmp_path, name, saved, unified_diff(name, saved, new)) == new
    assert "y = x if guard_or_false(n > 4) else -x" in new
    assert ast.get_docstring(ast.parse(new.removeprefix("\ufeff"))) == "Größen."
    assert new.count("\r\n") in (0, new.count("\n"))


@pytest.mark.parametrize(
    ("test", "answer", "unbacked", "expected"),
    [
        ("n != 1", True, True, "guard_or_true(n != 1)"),
        ("x is not None and n == 1", False, True, "x is not None and guard_or_false(n == 1)"),
        ("2 < n < 9", True, True, "(guard_or_true(2 < n) and guard_or_true(n < 9))"),
        ("n % 2", False, True, "guard_or_false(n % 2 != 0)"),
        ("n > 512", False, False, "statically_known_true(n > 512)"),
        ("n < 512", True, False, "not statically_known_false(n < 512)"),
    ],
)
def test_a_branch_first_defaults_to_the_examples_side(test, answer, unbacked, expected):
    text = in_function(f"if {test}:", "    x = -x")
    assert f"if {expected}:" in first(Source("m.py", text).default_branch(3, test, answer, unbacked), text)


def test_a_raise_becomes_a_check_for_compiled_code_only():
    text = in_function("if n > 50 or n < 2:", "    raise ValueError")
    lines = first(Source("m.py", text).check_instead_of_raise(3), text).splitlines()[2:6]
    assert list(map(str.strip, lines)) == [
        "if torch.compiler.is_compiling():",
        "torch._check(n <= 50)",
        "torch._check(n >= 2)",
        "if n > 50 or n < 2:",
    ]


@pytest.mark.parametrize("line", ["print(x.mul_(2))", "log.info(y := 3)", "x.backward()", "if n: return"])
def test_only_logging_that_does_no_work_is_left_out(line):
    assert not list(Source("m.py", in_function(line)).skip_logging(3))


def test_a_log_line_keeps_its_text_of_several_lines():
    text = in_function('logger.warning("""a\nb""",', "    n)")
    new = ast.parse(first(Source("m.py", text).skip_logging(3), text)).body[1].body[0]
    assert ast.unparse(new) == "if not torch.compiler.is_compiling():\n    logger.warning('a\\nb', n)"


def test_a_file_that_cannot_be_parsed_gets_no_edit():
    assert not list(Source("m.py", "if n > 4:\n(").default_branch(1, "n > 4", True, True))


@given(st.sets(st.tuples(st.integers(0, 9), st.integers(1, 3)), max_size=4))
def test_a_line_of_the_edited_file_is_traced_to_the_original(added):
    text = "".join(f"{number}\n" for number in range(10))
    insertions = [Insertion("m.py", 2 * before, 0, "new\n" * count) for before, count in added]
    for number, line in enumerate(lines_of(edited(text, insertions)), 1):
        if line != "new\n":
            assert original_line(text, insertions, number) == int(line) + 1


@pytest.mark.parametrize(
    ("body", "is_refused"),
    [
        (["    x = self.drop(x)"], True),
        (["    x = x * (ids < 150)"], True),
        (["    return x", "return x.clamp(0, 6)"], True),
        (["    return x.clamp(0, 6)", "return x.clone().clamp(0, 6)"], False),
        (["    x = x.contiguous() if n > 9 else x", "return x.clamp(0, 6)"], False),
    ],
)
def test_an_edit_is_refused_if_only_one_side_has_work_that_tests_may_not_trigger(body, is_refused):
    edit = next(Source("m.py", in_function("if n > 4:", *body)).default_branch(3, "n > 4", False, True))
    assert bool(edit.objection) == is_refused


def test_a_mask_that_is_no_plain_name_is_expanded_only_where_it_can_be():
    text = in_function("return scaled_dot_product_attention(x, x, x, attn_mask=n[0])")
    scope = {"scaled_dot_product_attention": lambda *_, attn_mask: attn_mask}
    exec(first(Source("m.py", text).expand_attention_mask(3), text).removeprefix("import torch"), scope)
    assert scope["f"](None, [None]) is None
