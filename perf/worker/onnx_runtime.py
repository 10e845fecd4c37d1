"""Runs an exported model with ONNX Runtime, which is imported only for that."""

import importlib
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from .faults import Failure, fault

Run = Callable[[list[torch.Tensor]], list[torch.Tensor]]


def session(exported: Any, device: str, file: Path) -> Run:
    if missing := [name for name in ("onnxruntime", "onnxscript") if importlib.util.find_spec(name) is None]:
        raise Failure(fault("infrastructure", f"{missing[0]} is not installed. Install drperf[onnx]."))
    runtime = importlib.import_module("onnxruntime")
    provider = "CUDAExecutionProvider" if device == "cuda" else "CPUExecutionProvider"
    torch.onnx.export(exported, (), file, dynamo=True, external_data=True, verbose=False)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Spinning threads would take the cores during the other workers' turns.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    loaded = runtime.InferenceSession(str(file), options, providers=[provider])
    if provider not in loaded.get_providers():
        raise Failure(fault("infrastructure", "ONNX Runtime cannot use the GPU. Install onnxruntime-gpu."))
    names = [each.name for each in loaded.get_inputs()]
    return _on_gpu(loaded, names) if device == "cuda" else _on_cpu(loaded, names)


def _on_cpu(loaded: Any, names: list[str]) -> Run:
    def run(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        feed = {name: tensor.numpy() for name, tensor in zip(names, tensors, strict=True)}
        return [torch.from_numpy(each) for each in loaded.run(None, feed)]

    return run


def _on_gpu(loaded: Any, names: list[str]) -> Run:
    """Runs the session with its inputs and outputs kept on the device, as they are for torch."""
    outputs = [each.name for each in loaded.get_outputs()]
    kinds: dict[torch.dtype, Any] = {}

    def run(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        binding = loaded.io_binding()
        dense = [tensor.contiguous() for tensor in tensors]
        for name, tensor in zip(names, dense, strict=True):
            if tensor.dtype not in kinds:
                kinds[tensor.dtype] = torch.empty(0, dtype=tensor.dtype).numpy().dtype
            binding.bind_input(name, "cuda", 0, kinds[tensor.dtype], tuple(tensor.shape), tensor.data_ptr())
        for name in outputs:
            binding.bind_output(name, "cuda")
        loaded.run_with_iobinding(binding)
        return [from_dlpack(each._ortvalue) for each in binding.get_outputs()]

    return run
