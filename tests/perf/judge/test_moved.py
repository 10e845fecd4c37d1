"""Where the time moved between two programs."""

from drperf.perf.judge.explain import code_diff
from drperf.perf.judge.moved import moved_time
from drperf.perf.model.evidence import Launch, Program, SourceLine


def launch(kernel, us, *lines, spread_us=0):
    own = tuple(SourceLine(file="m.py", line=line, source=source) for line, source in lines)
    return Launch(kernel=kernel, us=us, lines=own, spread_us=spread_us)


def moved(old, new, old_ms, new_ms):
    rows = moved_time(Program(launches=old), Program(launches=new), old_ms, new_ms)
    return [(row.kernels, [each.line for each in row.lines], round(row.new_us - row.old_us)) for row in rows]


MM, RELU = launch("mm", 800, (3, "x @ w")), launch("cpp_fused_relu", 200, (4, "relu(y)"))


def test_a_new_kernel_is_shown_and_lines_that_only_shifted_are_not():
    shifted = launch("mm", 800, (13, "x @ w")), launch("cpp_fused_relu", 200, (14, "relu(y)"))
    assert moved((MM, RELU), (launch("sort", 500, (2, "x.sort()")), *shifted), 1, 1.5) == [(("sort",), [2], 500)]


def test_a_fused_kernel_is_blamed_on_the_line_that_joined_it():
    fused = launch("cpp_fused_lgamma_relu", 600, (4, "relu(y)"), (5, "y.lgamma()"))
    assert moved((MM, RELU), (MM, fused), 1, 1.4) == [(("cpp_fused_lgamma_relu",), [5], 400)]


def test_a_profile_taken_while_the_machine_was_slow_moves_nothing():
    assert moved((MM, RELU), tuple(each.model_copy(update={"us": 3 * each.us}) for each in (MM, RELU)), 1, 1) == []


def test_a_kernel_whose_own_calls_scatter_is_left_out():
    noisy = launch("cpp_fused_relu", 286, (4, "relu(y)"), spread_us=300)
    assert moved((MM, noisy), (MM, launch("cpp_fused_relu", 12, (4, "relu(y)"))), 1.086, 0.812) == []


def test_a_diff_leaves_out_lines_whose_names_were_only_renumbered():
    old = "buf0 = mm(arg0_1, arg1_1)\nbuf1 = relu(buf0)\n"
    new = "buf0 = sort(arg2_1)\nbuf1 = mm(arg1_1, arg3_1)\nbuf2 = relu(buf1)\n"
    assert [line[:1] + line.partition("= ")[2][:4] for line in code_diff(old, new) if line[0] in "+-"] == ["+sort"]
