"""Training calls that end with an optimiser step."""

from drperf.perf.model.evidence import RoundSpec, WorkerSpec
from tests.perf.measure.trees import assert_proved, make_case, runner_in, write_tree

# A shift before a softmax has a gradient of zero in theory, and so one that is all rounding error.
NET = """
class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(4, 256)
        self.shift = torch.nn.Parameter(torch.zeros(1))
        self.initial = self.weight.detach().clone()
        self.unused = torch.nn.Parameter(torch.ones(2))

    def forward(self, x):
        y = super().forward(x) + self.shift
        return (y * 3 / 3 if torch.compiler.is_compiling() else y).softmax(-1)

def model():
    return Net()

def reset(model):
    assert torch.equal(model.weight, model.initial), "a step was not undone"
"""
TOO_FAST = """
class TooFast(torch.optim.SGD):
    @torch.no_grad()
    def step(self):
        for each in self.param_groups[0]["params"]:
            if each.grad is not None:
                each -= (1.1e-3 if torch.compiler.is_compiling() else 1e-3) * each.grad

torch.optim.SGD = TooFast
"""


def samples_in(root):
    """The samples of two cases, by optimiser, tree and mode."""
    found = {}
    write_tree(root / "right", NET)
    write_tree(root / "wrong", NET + TOO_FAST)
    wanted = {
        "adamw": [("right", "unbacked"), ("right", "eager")],
        "sgd": [("right", "backed"), ("wrong", "backed"), ("right", "eager")],
    }
    with runner_in(root) as runner:
        for name, places in wanted.items():
            case = make_case(phase="training", optimizer=name, reset="case.py:reset", backend="aot_eager")
            workers = tuple(WorkerSpec(tree=tree, mode=mode) for tree, mode in places)
            taken = runner.take(RoundSpec(case=case, workers=workers))
            found |= {(name, each.tree, each.mode): each for each in taken.samples}
    return found


def test_a_compiled_step_is_undone_and_checked_and_spoils_no_proof(tmp_path):
    samples = samples_in(tmp_path)

    for sample in (samples["adamw", "right", "unbacked"], samples["sgd", "right", "backed"]):
        assert_proved(sample)
        assert (sample.graphs, sample.graph_breaks) == (1, 0)

    moments_mb = 2 * (4 * 256 + 256) * 4 / 2**20
    assert samples["adamw", "right", "eager"].memory_mb - samples["sgd", "right", "eager"].memory_mb > 0.9 * moments_mb

    wrong = samples["sgd", "wrong", "backed"]
    assert wrong.shapes == "verified"
    assert wrong.accuracy_fault.message.startswith("The updated model.weight differs from eager's step")
