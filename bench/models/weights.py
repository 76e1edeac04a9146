"""Find pretrained weights, in the user's folder or on the Hugging Face hub. There is no fallback to random ones."""

from pathlib import Path

from bench.errors import InputError


def weights_file(repository: str, folder: Path | None) -> Path:
    """`repository` is a hub name such as timm/vgg16.tv_in1k."""
    name = repository.rpartition("/")[2]
    if folder:
        candidates = [
            folder / f"{name}.safetensors",
            *(folder / sub / "model.safetensors" for sub in (name, repository)),
        ]
        if found := next((file for file in candidates if file.is_file()), None):
            return found
        raise InputError(
            f"The weights folder has no {candidates[0]}. Download model.safetensors from "
            f"https://huggingface.co/{repository} and save it under that name."
        )
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, "model.safetensors")
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's client and its transports share no narrower base class
        raise InputError(
            f"Cannot get the pretrained weights {repository} from the Hugging Face hub ({type(error).__name__}). "
            f"Download its model.safetensors elsewhere, save it as FOLDER/{name}.safetensors and pass "
            "--weights FOLDER, or leave this model out with --models."
        ) from None
