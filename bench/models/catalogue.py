"""The built-in models, by name."""

from bench.spec import ModelSpec


def _vgg(architecture: str) -> ModelSpec:
    return ModelSpec(architecture=architecture, pretrained=True)


def _upsampling(mode: str) -> ModelSpec:
    return ModelSpec(architecture="encoder_decoder", options={"upsampling": mode})


BUILT_IN: dict[str, tuple[ModelSpec, str]] = {
    "fcn8s": (_vgg("fcn8s"), "ImageNet VGG16 with skips from pool4 and pool3"),
    "bilinear_vgg": (_vgg("bilinear_vgg"), "ImageNet VGG16, scored at stride 32 and upsampled bilinearly"),
    "unet": (ModelSpec(architecture="classic_unet"), "U-Net of 64 to 1024 channels, with batch norm"),
    "unet_small": (ModelSpec(architecture="classic_unet", options={"width": 16}), "U-Net of 16 to 256 channels"),
    "resnet34_unet": (ModelSpec(architecture="Unet", encoder="resnet34"), "smp's U-Net on a random ResNet34"),
    "resnet34_unet_pretrained": (
        ModelSpec(architecture="Unet", encoder="resnet34", pretrained=True),
        "smp's U-Net on an ImageNet ResNet34",
    ),
    "window_vgg": (_vgg("window_vgg"), "ImageNet VGG16 as a classifier of the window round each pixel"),
    "conv_vgg": (_vgg("conv_vgg"), "ImageNet VGG16 made convolutional, repeating its coarse cells"),
    "fcn32s": (_vgg("fcn32s"), "ImageNet VGG16 with learnt upsampling"),
    "fcn16s": (_vgg("fcn16s"), "ImageNet VGG16 with a skip from pool4"),
    "up_nails": (_upsampling("nails"), "Small encoder-decoder: bed of nails"),
    "up_nearest": (_upsampling("nearest"), "Small encoder-decoder: nearest neighbour"),
    "up_bilinear": (_upsampling("bilinear"), "Small encoder-decoder: bilinear"),
    "up_bicubic": (_upsampling("bicubic"), "Small encoder-decoder: bicubic"),
    "up_unpool": (_upsampling("unpool"), "Small encoder-decoder: max unpooling"),
    "up_transposed": (_upsampling("transposed"), "Small encoder-decoder: transposed convolution"),
    "no_downsampling": (_upsampling("none"), "The same layers, all at full resolution"),
}
