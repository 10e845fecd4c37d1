"""What a GPU would report, made of torch's own event class."""

from torch.autograd import DeviceType
from torch.autograd.profiler_util import EventList, FunctionEvent

from drperf.perf.worker.program import describe, summarise


def event(name, start, end, device=DeviceType.CUDA, **more):
    return FunctionEvent(start, name, 1, start, end, use_device="cuda", device_type=device, stack=[], **more)


def test_a_gpus_times_leave_out_labels_and_the_restoring():
    copy = event("aten::copy_", 1, 2, DeviceType.CPU)
    copy.append_kernel("Memcpy DtoD", 0, 10)
    events = EventList(
        [
            event("drperf restore", 0, 3, DeviceType.CPU),
            copy,
            event("drperf restore", 10, 20, is_user_annotation=True),
            event("Memcpy DtoD", 10, 20),
            event("## Call CompiledFxGraph abc ##", 30, 60, is_user_annotation=True),
            event("triton_poi_fused_relu_0", 30, 40),
            event("triton_poi_fused_relu_1", 40, 60),
        ]
    )
    events._build_tree()

    assert summarise(events, 2, "cuda") == {"triton_poi_fused_relu": 15}


def test_a_templates_index_width_is_read():
    source = "@triton.jit\ndef triton_tem_fused_mm_0():\n    INDEX_DTYPE : tl.constexpr = tl.int{}\n"

    assert [describe([source.format(bits)])["index_bits"] for bits in (32, 64)] == [32, 64]
