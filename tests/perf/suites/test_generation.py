import pytest

from drperf.perf.model.findings import Cell
from drperf.perf.model.generation import generation_speeds
from tests.perf.measure.trees import assert_proved
from tests.perf.suites.selecting import select, take

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")
from drperf.perf.suites import generation  # noqa: E402

# As the models' publishers give them, in millions.
WEIGHTS = {"Llama": 1236, "Qwen": 596, "Gemma": 2614, "GraniteMoe": 1335, "Whisper": 38}
NARROW = {"hidden_size": 32, "intermediate_size": 16, "head_dim": 2}
NARROW_WHISPER = {"d_model": 12, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "max_source_positions": 10}


def narrow(name, step):
    overrides = {"args": {"config": NARROW_WHISPER if name == "Whisper" else NARROW}}
    chosen = {"only": [f"{name}[{step}]"], "backend": "eager", "sizes": {"vocab": 50, "seq": 5}}
    (case,) = select(suites=["generation"], overrides=overrides, **chosen).values()
    return case


def model_of(case, device="cpu"):
    return generation.model(
        case.args["architecture"], case.args["config"], case.sizes["layers"], case.sizes["vocab"], device
    ).eval()


def inputs_of(case, **sizes):
    return generation.inputs(**case.args, **{**case.sizes, **sizes}, device="cpu", dtype=torch.float32)


@pytest.mark.parametrize("name", WEIGHTS)
def test_a_gpu_gets_a_model_of_the_published_size(name):
    case = select(device="cuda", suites=["generation"])[f"{name}[decode]"]

    assert round(model_of(case, "meta").generator.num_parameters() / 1e6) == WEIGHTS[name]


@pytest.mark.parametrize("name", WEIGHTS)
@torch.no_grad()
def test_prefill_and_then_decode_give_what_the_model_gives_with_no_cache(name):
    model, prefill, decode = (
        model_of(narrow(name, "prefill")),
        inputs_of(narrow(name, "prefill")),
        inputs_of(narrow(name, "decode")),
    )
    ids = "decoder_input_ids" if name == "Whisper" else "input_ids"
    audio = {"input_features": prefill["input_features"]} if name == "Whisper" else {}
    whole = model.generator(**{ids: torch.cat([prefill[ids], decode[ids]], 1)}, **audio, use_cache=False).logits

    torch.testing.assert_close(model(**prefill), whole[:, -2])
    assert int(decode["cache"].get_seq_length()) == int(prefill["cache"].get_seq_length()) == 5
    torch.testing.assert_close(model(**{**decode, "cache": prefill["cache"]}), whole[:, -1])


def test_a_prompt_that_fills_the_cache_leaves_no_room_to_decode():
    with pytest.raises(ValueError, match="257 tokens do not fit in a cache of 256"):
        inputs_of(narrow("Llama", "decode"), seq=256)


def test_a_step_is_really_unbacked_and_its_cache_is_checked(tmp_path):
    (sample,) = take(tmp_path, narrow("Gemma", "prefill"), mode="unbacked")

    assert_proved(sample)
    assert sample.graph_breaks == 0
    assert any("keys" in output.path for output in sample.outputs)


def test_the_steps_of_a_model_are_joined_at_each_size_and_never_train():
    cases = select("cases: [{suite: generation, only: Qwen, sizes: {batch: [1, 4]}}]", phase="training")
    timed = {"tree": "t", "mode": "backed", "backend": "inductor", "status": "ok", "latency_ms": 10}
    cells = [Cell(cell=case.cell("backed", "cpu"), case=name, **timed) for name, case in cases.items()]

    speeds = generation_speeds({case.key: case for case in cases.values()}, cells)

    assert {case.phase for case in cases.values()} == {"inference"}
    assert [(each.model, each.first_token_ms, each.tokens_per_s) for each in speeds] == [
        ("Qwen[batch=1]", 10, 100),
        ("Qwen[batch=4]", 10, 400),
    ]
