"""With this folder on PYTHONPATH, a torchvision that was built for another build of torch can be imported.

PyPI's wheel needs CUDA's libraries, so beside a CPU build its operators do not load, and the import fails where it
registers shape functions for two of them. timm uses none of the operators, so declaring those two is enough.
"""

import sys


class DeclareOperators:
    """An import hook that finds nothing. It acts just before torchvision registers its shape functions."""

    def find_spec(self, name, *_):
        if name == "torchvision._meta_registrations":
            import torch
            import torchvision.extension  # noqa: F401

            for operator in ("nms", "qnms"):
                if not hasattr(torch.ops.torchvision, operator):
                    torch.library.define(f"torchvision::{operator}", "(Tensor a, Tensor b, float c) -> Tensor")


sys.meta_path.insert(0, DeclareOperators())
