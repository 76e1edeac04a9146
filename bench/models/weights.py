"""Find pretrained weights, in the user's folder or on the Hugging Face hub. There is no fallback to random ones."""

import glob
import re
from pathlib import Path

from bench.core.errors import InputError
from bench.core.spec import MASK_RCNN, ModelSpec

WEIGHTS, CONFIG = "model.safetensors", "config.json"
LONGEST_TIMEOUT = 86_400  # seconds
VGG16 = "timm/vgg16.tv_in1k"
ON_VGG16 = ("window_vgg", "conv_vgg", "bilinear_vgg", "fcn32s", "fcn16s", "fcn8s")
DEFAULT_ENCODER = "resnet34"
COCO_FILES = "maskrcnn_resnet50_fpn_coco*.pth"
# Of the hub's files for the built-in models: VGG16 and ResNet34.
PUBLISHED_SHA256 = {
    "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    "0bb82595a564991a9d424708b33f5d843f5aaed7f6c0886ff10849ff97022235",
}


def starts_from_coco(model: ModelSpec) -> bool:
    return model.architecture == MASK_RCNN and model.pretrained and bool(model.options.get("coco"))


def _patterns(repository: str, file: str = WEIGHTS) -> list[str]:
    """Where a folder may hold one of a repository's files."""
    name = repository.rpartition("/")[2]
    return [name + Path(file).suffix, f"{name}/{file}", f"{repository}/{file}"]


def files_in_folder(model: ModelSpec, folder: Path) -> list[Path]:
    """The files that a pretrained model may load.

    Only timm knows an encoder's default variant, and asking it takes torch. So this gives every variant that fits
    the encoder's name, or else, since a few repositories are named otherwise, every file.
    """
    if starts_from_coco(model):
        return sorted(folder.glob(COCO_FILES))[:1]
    encoder = model.encoder or DEFAULT_ENCODER
    if model.architecture in ON_VGG16:
        repository = VGG16
    elif re.fullmatch(r"resnet\d+", encoder):
        repository = f"timm/{encoder}.tv_in1k"
    else:
        name = glob.escape(encoder.removeprefix("tu-"))
        repository = f"*/{name}" if "." in name else f"*/{name}.*"
    for patterns in (_patterns(repository), _patterns("*/*")):
        if files := [file for pattern in patterns for file in folder.glob(pattern)]:
            return files
    raise InputError(
        f"The weights folder {folder} holds no weights. Save each repository's model.safetensors there as, for "
        "example, resnet34.tv_in1k.safetensors."
    )


def weights_file(source: str, folder: Path | None, is_urgent: bool = False, file: str = WEIGHTS) -> Path:
    """`source` is a hub name such as timm/vgg16.tv_in1k, with any @revision. `is_urgent` gives up on a silent hub."""
    repository, _, pinned = source.partition("@")
    patterns, revision = _patterns(repository, file), pinned or None
    if folder:
        candidates = [folder / path for path in patterns]
        if found := next((candidate for candidate in candidates if candidate.is_file()), None):
            return found
        raise InputError(
            f"The weights folder has no {candidates[0]}. Download {file} from "
            f"https://huggingface.co/{repository} and save it under that name."
        )
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    # People set a huge timeout to mean none. Beyond 24 days, the hub's client fails whenever it has to wait at all.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_TIMEOUT)
    try:
        if is_urgent:  # the download itself would try again for 23 seconds
            get_hf_file_metadata(hf_hub_url(repository, file, revision=revision))
        return Path(hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # the hub's client and its transports share no narrower base class
        raise InputError(
            f"Cannot get the pretrained weights {repository} from the Hugging Face hub ({type(error).__name__}). "
            f"Download its {file} elsewhere, save it as FOLDER/{patterns[0]} and pass "
            "--weights FOLDER, or leave this model out with --models."
        ) from None
