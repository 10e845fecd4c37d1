import pytest

from drperf.perf.judge.signature import normalise


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("bad <Foo at 0x7f3a00c0>", "bad <Foo at 0x55d1>"),
        ("cannot open /tmp/tmpab12cd_x/a/m.py:12", "cannot open /var/folders/q/b/m.py:19"),
        ("models/m.py:12 failed", "models/m.py:14 failed"),
        ("guard Eq(s77, u0) on buf12, arg3_1, view_5", "guard Eq(s3, u2) on buf7, arg10_1, view"),
        ("pid 812 took 3.51 s at line 40", "pid 9 took 12.0 s at line 41"),
        ("no key cxk3v5q7wz2lmn4opq6rst8u", "no key c7hh2jj3kk4ll5mm6nn7oo2p"),
    ],
)
def test_two_runs_of_one_fault_agree(one, other):
    assert normalise(one) == normalise(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("CUDA error 700", "CUDA error 2"),
        ("expected float32", "expected float16"),
        ("KeyError: 'query'", "KeyError: 'value'"),
        ("killed by SIGSEGV", "killed by SIGABRT"),
    ],
)
def test_different_faults_stay_apart(one, other):
    assert normalise(one) != normalise(other)
