"""Numbers that stand for segbench's own code in ids.

Raise one with any change that moves its results by more than rounding, so that what the old code computed is never
reused. The pins in tests/test_pins.py fail until that is done.
"""

DECODING = 1  # from files to pixels and labels at the working size
TRAINING = 1  # the loop, augmentation, losses, validation and test scoring
SEARCH = 2  # which trials are tried, pruned and chosen

ARCHITECTURES = {
    "classic_unet": 1,
    "encoder_decoder": 1,
    "window_vgg": 1,
    "conv_vgg": 1,
    "bilinear_vgg": 1,
    "fcn32s": 1,
    "fcn16s": 1,
    "fcn8s": 1,
    "lean": 1,
    "frozen_head": 1,
    "mask_rcnn": 1,
}
OTHER_ARCHITECTURES = 1  # how smp's models and users' own are built and wrapped
