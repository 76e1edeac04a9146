import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from support import card_for, stripes
from trainings import training_of

from bench import export_model
from bench.core.errors import InputError
from bench.core.spec import MASK_RCNN, ModelSpec, Recipe
from bench.models import vgg
from bench.models.build import Sources, build, check_weights, weights_repository
from bench.models.catalogue import BUILT_IN
from bench.models.upsampling import Upsample
from bench.models.weights import VGG16, weights_file
from bench.train import device
from bench.train.checkpoint import save_model
from bench.train.feed import Batch
from bench.train.stored_model import load_model

LARGER_TWINS = ("dinov2_base_frozen", "lean_convnext_tiny")  # the same code, with 460 MB more to download
MODELS = {
    name: spec
    for name, (spec, _) in BUILT_IN.items()
    if name not in LARGER_TWINS and spec.architecture != MASK_RCNN  # tests/tasks/objects has its contract
} | {
    "window_vgg": ModelSpec(architecture="window_vgg", pretrained=True, options={"window": 32, "stride": 31}),
    "deeplab": ModelSpec(architecture="DeepLabV3Plus", encoder="resnet18"),
    "fpn": ModelSpec(architecture="FPN", encoder="tu-mobilenetv3_small_050"),
    "segformer": ModelSpec(architecture="Segformer", encoder="mit_b0"),
    "pspnet": ModelSpec(architecture="pspnet", encoder="resnet18"),
    "pan": ModelSpec(architecture="PAN", encoder="resnet18"),
}
MAIN = ["fcn8s", "bilinear_vgg", "unet", "unet_small", "resnet34_unet", "resnet34_unet_pretrained"]


def make(name, classes=3, size=(32, 32)):
    torch.manual_seed(0)
    return build(MODELS[name], classes, size, Sources())


@pytest.mark.parametrize("name", MODELS)
def test_contract(name, tmp_path):
    """Odd sizes, a batch of one, backward, save and load."""
    chosen = device.select()
    model = chosen.place(make(name))
    model.tolerate_single_values()
    for size in [(33, 47), (16, 16), *([(350, 525)] if name in MAIN else [])]:
        with torch.no_grad(), chosen.autocast():
            assert model.eval()(torch.zeros(1, 3, *size, device=chosen.where)).shape == (1, 3, *size)
    images = 255 * torch.rand(1, 3, 31, 29, device=chosen.where)
    model.train()(images).square().mean().backward()
    first = next(weight for weight in model.parameters() if weight.requires_grad)
    assert first.grad.isfinite().all() and first.grad.any()
    save_model(file := tmp_path / "model.safetensors", card_for(MODELS[name]), model.state_dict())
    loaded, card = load_model(file)
    file.unlink()
    assert card == card_for(MODELS[name])
    torch.testing.assert_close(chosen.place(loaded)(images), model.eval()(images))


@pytest.mark.parametrize(
    "name",
    [
        "window_vgg",
        "unet_small",
        "resnet34_unet_pretrained",
        "up_nails",
        "fpn",
        "segformer",
        "dinov2_frozen",
        "lean_convnext",
    ],
)
@pytest.mark.parametrize("bands", [2, 13])
def test_every_band_reaches_the_scores(name, bands):
    images = (255 * torch.rand(1, bands, 32, 32)).requires_grad_()
    build(MODELS[name], 3, (32, 32), Sources(), channels=bands).eval()(images).square().sum().backward()
    assert images.grad.abs().sum((0, 2, 3)).all()


@pytest.mark.parametrize("bands", [2, 4, 13])
def test_a_pretrained_encoder_sees_equal_bands_as_it_saw_grey(bands):
    spec, grey = MODELS["resnet34_unet_pretrained"], torch.randn(1, 1, 32, 32)
    rgb, wide = (build(spec, 3, (32, 32), Sources(), channels=n).eval().network.encoder for n in (3, bands))
    torch.testing.assert_close(
        wide(grey.repeat(1, bands, 1, 1))[-1], rgb(grey.repeat(1, 3, 1, 1))[-1], atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize("name", [*MAIN, "up_unpool", "up_nails", "no_downsampling"])
def test_it_overfits_one_batch(name):
    chosen, on_vgg = device.select(), "vgg" in name or "fcn" in name
    labels = torch.tensor(np.stack([stripes(order, (32, 64), np.int16) for order in ([0, 1], [2, 0])]))
    images = (200.0 * F.one_hot(labels.long()).permute(0, 3, 1, 2)).to(chosen.where)
    recipe = Recipe(lr=1e-4 if on_vgg else 3e-3, average_weights=False)
    run = training_of(make(name), recipe, chosen)
    accuracy = 0
    while accuracy < 0.97 and run.position.steps < 60:
        run.step(Batch(images, labels.to(chosen.where)))
        with torch.no_grad(), chosen.autocast():
            accuracy = (run.model(images).argmax(1).cpu() == labels).float().mean()
    assert accuracy >= 0.97


@pytest.mark.parametrize(
    "name",
    ["unet_small", "fcn8s", "window_vgg", "up_unpool", "resnet34_unet", "dinov2_frozen", "lean_convnext"],
)
def test_export_agrees_with_pytorch_at_another_size(name, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = make(name).eval()
    save_model(tmp_path / "model.safetensors", card_for(MODELS[name]), model.state_dict())
    assert export_model(tmp_path / "model.safetensors", tmp_path / "model.onnx").fixed_size is None
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.onnx", "model.safetensors"]
    pixels = np.random.default_rng(1).integers(256, size=(2, 50, 97, 3), dtype=np.uint8)
    (scores,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"image": pixels})
    expected = model(torch.tensor(pixels).permute(0, 3, 1, 2).float()).detach().numpy()
    assert np.isclose(scores, expected, atol=1e-3).mean() > 0.99
    for file in tmp_path.iterdir():
        file.unlink()


def test_export_replaces_only_its_own_unchanged_file(tmp_path):
    onnx = pytest.importorskip("onnx")
    save_model(
        checkpoint := tmp_path / "m.safetensors",
        card_for(MODELS["no_downsampling"]),
        make("no_downsampling").state_dict(),
    )
    for _ in range(2):
        export_model(checkpoint, file := tmp_path / "m.onnx")
    onnx.checker.check_model(model := onnx.load(file))
    assert "segbench" in [entry.key for entry in model.metadata_props]
    model.doc_string = "tuned by hand"
    onnx.save(model, file)
    with pytest.raises(InputError, match="not an unchanged export"):
        export_model(checkpoint, file)
    assert onnx.load(file).doc_string == "tuned by hand"


def test_weights_too_large_for_one_onnx_file_lie_beside_it(tmp_path, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    monkeypatch.setattr("torch.onnx._internal.exporter._onnx_program._LARGE_MODEL_THRESHOLD", 1000)
    save_model(tmp_path / "m.safetensors", card_for(MODELS["up_nearest"]), make("up_nearest").state_dict())
    assert export_model(tmp_path / "m.safetensors", tmp_path / "m.onnx").weights_file == tmp_path / "m.onnx.data"
    [scores] = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"image": np.zeros((1, 8, 8, 3), np.uint8)})
    assert scores.shape == (1, 3, 8, 8)


@pytest.mark.parametrize("encoder", ["mobilenet_v2", "efficientnet-b0", "mit_b0", "dpn68b"])
def test_smps_own_encoders_load_with_their_statistics(encoder, tmp_path):
    spec = ModelSpec(architecture="FPN", encoder=encoder, pretrained=True)
    repository, revision = weights_repository(spec).split("@")
    weights = smp.encoders.get_encoder(encoder).state_dict()
    (folder := tmp_path / repository).mkdir(parents=True)
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(InputError, match=r"Download config\.json"):
        check_weights(spec, tmp_path)
    (folder / "config.json").write_text('{"input_space": "RGB", "mean": [0.2, 0.4, 0.6], "std": [1, 1, 1]}')
    model = build(spec, 3, (32, 32), Sources(tmp_path))
    torch.testing.assert_close(model.network.encoder.state_dict(), weights)
    assert model.mean.flatten().tolist() == pytest.approx([51, 102, 153]) and len(revision) == 40


def test_a_model_that_onnx_cannot_size_freely_is_exported_at_its_working_size(tmp_path):
    pytest.importorskip("onnxruntime")
    save_model(tmp_path / "model.safetensors", card_for(MODELS["pspnet"]), make("pspnet").state_dict())
    assert export_model(tmp_path / "model.safetensors", tmp_path / "model.onnx").fixed_size == (32, 32)


class Pooling(torch.nn.Module):
    """A trunk whose every cell holds the mean of the pixels that it covers."""

    def pooled(self, x):
        return [F.avg_pool2d(x[:, :1], s).expand(-1, c, -1, -1) for s, c in ((8, 256), (16, 512), (32, 4096))]

    fc6 = after_fc6 = staticmethod(lambda x: x)


@pytest.mark.parametrize("path", ["bilinear", "fc7", "pool4", "pool3"])
def test_scores_line_up_with_the_input(path):
    """A ramp of pixel positions comes back unshifted only if every stage is centred."""
    network = vgg.CoarseVgg(Pooling(), 1, "bilinear") if path == "bilinear" else vgg.Fcn(Pooling(), 1, skips=2)
    for parameter in network.score.parameters():
        parameter.data.zero_()
    skip = {"pool4": 0, "pool3": 1}.get(path)
    (network.score if skip is None else network.skip_scores[skip]).weight.data[0, 0] = (
        1 if skip is None else 1 / vgg.SKIPS[skip][1]
    )
    ramp = (torch.arange(160.0)[:, None] + 2 * torch.arange(192.0)).expand(1, 3, -1, -1)
    torch.testing.assert_close(network(ramp)[0, 0, 48:-48, 48:-48], ramp[0, 0, 48:-48, 48:-48], atol=1e-2, rtol=0)


def test_the_trunk_computes_what_the_imagenet_classifier_does():
    import timm

    file = weights_file(VGG16, None)
    classifier = timm.create_model("vgg16", pretrained=True, pretrained_cfg_overlay={"file": str(file)}).eval()
    trunk, image = vgg.make_trunk(file, True).eval(), torch.randn(1, 3, 224, 224)
    with torch.no_grad():
        expected = classifier.pre_logits(classifier.features(image))[0, :, 0, 0]
        centre = trunk.after_fc6(trunk.fc6(trunk.pooled(image)[-1]))[0, :, 3, 3]
        windows = vgg.WindowVgg(trunk, 2, window=224, stride=224).eval()
        torch.testing.assert_close(centre, expected, atol=1e-3, rtol=1e-3)
        torch.testing.assert_close(windows(image)[0, :, 0, 0], windows.score(expected[:, None, None]).flatten())


def test_the_two_resnets_differ_only_in_the_encoders_weights():
    scratch, pretrained = (make(name).network for name in ("resnet34_unet", "resnet34_unet_pretrained"))
    torch.testing.assert_close(scratch.decoder.state_dict(), pretrained.decoder.state_dict())
    imagenet = load_file(weights_file("timm/resnet34.tv_in1k", None))
    assert all(torch.equal(tensor, imagenet[name]) for name, tensor in pretrained.encoder.named_parameters())
    assert not torch.equal(scratch.encoder.conv1.weight, imagenet["conv1.weight"])


def test_weights_come_from_a_folder_and_never_fall_back(tmp_path):
    import timm

    spec = ModelSpec(architecture="FPN", encoder="tu-resnet18.tv_in1k", pretrained=True)
    with pytest.raises(InputError, match=r"resnet18\.tv_in1k\.safetensors"):
        check_weights(spec, tmp_path)
    (tmp_path / "resnet18.tv_in1k.safetensors").write_bytes(b"half a download")
    with pytest.raises(InputError, match="damaged"):
        check_weights(spec, tmp_path)
    save_file(weights := timm.create_model("resnet18").state_dict(), tmp_path / "resnet18.tv_in1k.safetensors")
    assert torch.equal(next(build(spec, 2, (32, 32), Sources(tmp_path)).parameters()), weights["conv1.weight"])


def test_a_checkpoint_imports_no_code_unasked(tmp_path):
    (tmp_path / "noisy_model.py").write_text(
        f"import torch\nopen({str(tmp_path / 'imported')!r}, 'w')\ndef make(n): return torch.nn.Conv2d(3, n, 1)"
    )
    weights = {"mean": torch.zeros(3, 1, 1), "std": torch.ones(3, 1, 1)}
    weights |= {"network.weight": torch.ones(3, 3, 1, 1), "network.bias": torch.ones(3)}
    save_model(file := tmp_path / "m.safetensors", card_for(ModelSpec(architecture="noisy_model:make")), weights)
    with pytest.raises(InputError, match="--trust-code"):
        load_model(file, code=tmp_path)
    assert not (tmp_path / "imported").exists()
    assert load_model(file, trust_code=True, code=tmp_path)[0].network.bias.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("nails", [[1, 0, 2, 0], [0, 0, 0, 0], [3, 0, 4, 0], [0, 0, 0, 0]]),
        ("nearest", [[1, 1, 2, 2], [1, 1, 2, 2], [3, 3, 4, 4], [3, 3, 4, 4]]),
        ("bilinear", [[1, 1.25, 1.75, 2], [1.5, 1.75, 2.25, 2.5], [2.5, 2.75, 3.25, 3.5], [3, 3.25, 3.75, 4]]),
        # Keys' kernel with a = -0.75 takes the step 0, 1 to -27/256, 58/256, 198/256, 283/256.
        ("bicubic", 1 + np.add.outer(2 * (step := np.array([-27, 58, 198, 283]) / 256), step)),
        ("unpool", [[0, 0, 2, 0], [0, 1, 0, 0], [0, 0, 0, 4], [3, 0, 0, 0]]),
    ],
)
def test_upsampling_by_worked_example(mode, expected):
    small, positions = torch.tensor([[[[1.0, 2], [3, 4]]]]), torch.tensor([[[[5, 2], [12, 11]]]])
    np.testing.assert_allclose(Upsample(mode, 1)(small, positions)[0, 0], expected, atol=1e-6)


def test_the_transposed_convolution_is_the_transposed_matrix():
    layer, small = Upsample("transposed", 1), torch.randn(1, 1, 3, 3)
    matrix = torch.zeros(3, 3, 8, 8)  # of the convolution with stride 2, from a 6×6 image padded by 1
    for row, column in np.ndindex(3, 3):
        matrix[row, column, 2 * row : 2 * row + 4, 2 * column : 2 * column + 4] = layer.transposed.weight[0, 0]
    torch.testing.assert_close(layer(small).flatten(), matrix[..., 1:-1, 1:-1].reshape(9, 36).T @ small.flatten())
