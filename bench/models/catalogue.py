"""The built-in models, by name."""

from typing import Any, NamedTuple

from bench.core.spec import MASK_RCNN, ModelSpec


class BuiltIn(NamedTuple):
    spec: ModelSpec
    description: str


def _vgg(architecture: str) -> ModelSpec:
    return ModelSpec(architecture=architecture, pretrained=True)


def _lean(encoder: str) -> ModelSpec:
    return ModelSpec(architecture="lean", encoder=f"tu-{encoder}", pretrained=True)


def _dinov2(size: str) -> ModelSpec:
    encoder = f"tu-vit_{size}_patch14_dinov2.lvd142m"
    return ModelSpec(architecture="frozen_head", encoder=encoder, pretrained=True, options={"blocks": 9})


def _mask_rcnn(encoder: str, **options: Any) -> ModelSpec:
    return ModelSpec(architecture=MASK_RCNN, encoder=f"tu-{encoder}", pretrained=True, options=options)


def _standard_mask_rcnn(coco: bool) -> ModelSpec:
    heads = {"width": 256, "box_width": 1024, "mask_layers": 4, "proposals": 2000, "sampled": 512, "cell_samples": 2}
    return _mask_rcnn("resnet50.tv_in1k", coco=coco, **heads)


def _upsampling(mode: str) -> ModelSpec:
    return ModelSpec(architecture="encoder_decoder", options={"upsampling": mode})


BUILT_IN: dict[str, BuiltIn] = {
    "fcn8s": BuiltIn(_vgg("fcn8s"), "ImageNet VGG16 with skips from pool4 and pool3"),
    "bilinear_vgg": BuiltIn(_vgg("bilinear_vgg"), "ImageNet VGG16, scored at stride 32 and upsampled bilinearly"),
    "unet": BuiltIn(ModelSpec(architecture="classic_unet"), "U-Net of 64 to 1024 channels, with batch norm"),
    "unet_small": BuiltIn(ModelSpec(architecture="classic_unet", options={"width": 16}), "U-Net of 16 to 256 channels"),
    "resnet34_unet": BuiltIn(ModelSpec(architecture="Unet", encoder="resnet34"), "smp's U-Net on a random ResNet34"),
    "resnet34_unet_pretrained": BuiltIn(
        ModelSpec(architecture="Unet", encoder="resnet34", pretrained=True),
        "smp's U-Net on an ImageNet ResNet34",
    ),
    "dinov2_frozen": BuiltIn(
        _dinov2("small"),
        "A small head with a detail branch on frozen DINOv2-S",
    ),
    "dinov2_base_frozen": BuiltIn(_dinov2("base"), "The same on DINOv2-B"),
    "lean_convnext": BuiltIn(_lean("convnext_atto.d2_in1k"), "A lean decoder on an ImageNet ConvNeXt-Atto"),
    "lean_convnext_tiny": BuiltIn(_lean("convnext_tiny.in12k_ft_in1k"), "The same on ConvNeXt-Tiny"),
    "lean_mobilenet": BuiltIn(_lean("mobilenetv4_conv_small.e2400_r224_in1k"), "The same on MobileNetV4-small"),
    "mask_rcnn": BuiltIn(_mask_rcnn("convnext_atto.d2_in1k"), "For objects: a light Mask R-CNN on ConvNeXt-Atto"),
    "mask_rcnn_resnet50": BuiltIn(_standard_mask_rcnn(coco=True), "The standard Mask R-CNN, from COCO's weights"),
    "mask_rcnn_resnet50_imagenet": BuiltIn(_standard_mask_rcnn(coco=False), "The same, from an ImageNet ResNet50"),
    "window_vgg": BuiltIn(_vgg("window_vgg"), "ImageNet VGG16 as a classifier of the window round each pixel"),
    "conv_vgg": BuiltIn(_vgg("conv_vgg"), "ImageNet VGG16 made convolutional, repeating its coarse cells"),
    "fcn32s": BuiltIn(_vgg("fcn32s"), "ImageNet VGG16 with learnt upsampling"),
    "fcn16s": BuiltIn(_vgg("fcn16s"), "ImageNet VGG16 with a skip from pool4"),
    "up_nails": BuiltIn(_upsampling("nails"), "Small encoder-decoder: bed of nails"),
    "up_nearest": BuiltIn(_upsampling("nearest"), "Small encoder-decoder: nearest neighbour"),
    "up_bilinear": BuiltIn(_upsampling("bilinear"), "Small encoder-decoder: bilinear"),
    "up_bicubic": BuiltIn(_upsampling("bicubic"), "Small encoder-decoder: bicubic"),
    "up_unpool": BuiltIn(_upsampling("unpool"), "Small encoder-decoder: max unpooling"),
    "up_transposed": BuiltIn(_upsampling("transposed"), "Small encoder-decoder: transposed convolution"),
    "no_downsampling": BuiltIn(_upsampling("none"), "The same layers, all at full resolution"),
}
