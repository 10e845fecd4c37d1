"""The timm models of PyTorch's own benchmark, with the batch and image sizes that it uses for inference on GPUs."""

from dataclasses import dataclass
from typing import Any

from drperf.perf.model.case import Device

_CPU_SIZES = {"batch": 2, "pixels": 96, "layers": 2}


@dataclass(frozen=True)
class ImageModel:
    """One model's settings. `layers` is the depth of the blocks at the path `stack`, in models that have a deep one."""

    batch: int
    pixels: int
    takes_any_image: bool = True
    layers: int | None = None
    stack: str = "blocks"

    def settings(self, name: str, device: Device) -> dict[str, Any]:
        sizes, args = {"batch": self.batch}, dict[str, Any](name=name)
        (sizes if self.takes_any_image else args)["pixels"] = self.pixels
        if self.layers:
            sizes["layers"], args["stack"] = self.layers, self.stack
        return {"args": args, "sizes": sizes if device == "cuda" else {size: _CPU_SIZES[size] for size in sizes}}


def _transformer(batch: int, pixels: int, layers: int = 12, stack: str = "blocks") -> ImageModel:
    return ImageModel(batch, pixels, takes_any_image=False, layers=layers, stack=stack)


MODELS = {
    "adv_inception_v3": ImageModel(128, 299),
    "beit_base_patch16_224": _transformer(64, 224),
    "convnextv2_nano.fcmae_ft_in22k_in1k": ImageModel(128, 288),
    "deit_base_distilled_patch16_224": _transformer(64, 224),
    "deit_tiny_patch16_224.fb_in1k": _transformer(128, 224),
    "dm_nfnet_f0": ImageModel(128, 256),
    "ghostnet_100": ImageModel(512, 224),
    "inception_v3": ImageModel(128, 299),
    "mobilenetv2_100": ImageModel(128, 224),
    "mobilenetv3_large_100": ImageModel(512, 224),
    "mobilevit_s": ImageModel(64, 256),
    "nfnet_l0": ImageModel(128, 288),
    "repvgg_a2": ImageModel(128, 224),
    "swin_base_patch4_window7_224": _transformer(64, 224, 18, "layers.2.blocks"),
    "tf_efficientnet_b0": ImageModel(128, 224),
    "visformer_small": ImageModel(128, 224, takes_any_image=False),
    "vit_base_patch14_dinov2.lvd142m": _transformer(128, 518),
    "vit_base_patch16_siglip_256": _transformer(128, 256),
}
