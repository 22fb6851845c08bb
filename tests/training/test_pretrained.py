import hashlib
import os

import pytest
import torch
from builders import TINY, free_port, run_python, serving, write_corpus

import signreel
from signreel.errors import SignreelError
from signreel.training.backbones import make_backbone
from signreel.training.weights import load_tensors, pretrained_weights, save_tensors

pytestmark = pytest.mark.stack


@pytest.fixture
def alexnet(tmp_path, monkeypatch):
    """A file with the names and shapes of torchvision's, and a hash in its name."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    shapes = {0: (64, 3, 11, 11), 3: (192, 64, 5, 5), 6: (384, 192, 3, 3), 8: (256, 384, 3, 3), 10: (256, 256, 3, 3)}
    weights = {"classifier.6.bias": torch.zeros(1000)}
    for layer, shape in shapes.items():
        weights |= {f"features.{layer}.weight": torch.rand(shape), f"features.{layer}.bias": torch.rand(shape[0])}
    file = tmp_path / "a.pth"
    torch.save(weights, file)
    return weights, file.rename(tmp_path / f"alexnet-{hashlib.sha256(file.read_bytes()).hexdigest()[:8]}.pth")


def test_alexnet_from_a_file_and_by_url_once(alexnet, tmp_path):
    weights, file = alexnet
    port = free_port()
    url = f"http://127.0.0.1:{port}/{file.name}"
    with serving("python", "-m", "http.server", port, "--bind", "127.0.0.1", port=port, cwd=tmp_path):
        pretrained_weights("alexnet", url)
    for source in (str(file), url):
        assert all(tensor.equal(weights[name]) for name, tensor in pretrained_weights("alexnet", source).items())


def test_weights_that_cannot_be_had_are_an_error(alexnet, tmp_path):
    (tmp_path / "half.pth").write_bytes(alexnet[1].read_bytes()[:9999])
    for backbone, source, message in (
        ("alexnet", f"http://127.0.0.1:{free_port()}/a.pth", "could not be fetched .* or none for a random start"),
        ("alexnet", str(tmp_path / "no.pth"), "does not exist"),
        ("alexnet", str(tmp_path / "half.pth"), "is damaged"),
        ("resnet18", str(alexnet[1]), "is not for resnet18"),
    ):
        with pytest.raises(SignreelError, match=message):
            pretrained_weights(backbone, source)


def test_resnet18_from_hugging_face_knows_a_coast_when_it_sees_one(data):
    code = f"""
from pathlib import Path
import torch
from signreel.media.images import decode_image
from signreel.training import backbones, weights
from signreel.vision.matte.blend import fit_scene
source = weights.default_source("resnet18")
model = backbones.make_backbone("resnet18", is_fine=False).eval()
model.load_state_dict(weights.pretrained_weights("resnet18", source))
head = weights.load_tensors(weights.fetch_weights(source))
picture = decode_image(Path({str(data / "scenes/coast/rob-bye.jpg")!r}).read_bytes())
scene = fit_scene(picture, (224, 224), published=False)
print(int((model(torch.from_numpy(scene)[None]).mean((2, 3)) @ head["fc.weight"].T + head["fc.bias"]).argmax()))
"""
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    assert int(run_python(code, env=online)) in (972, 976, 977, 978)  # ImageNet's cliff, promontory, sandbar, seashore


def test_tiny_starts_pretrained_on_a_small_corpus_if_it_can(tmp_path):
    code = """
from signreel.tasks.fingerspelling import FingerspellingOptions
from signreel.training.fingerspelling.config import for_corpus, preset_config
from signreel.training.weights import pretrained_weights

for preset, clips in (("tiny", 72), ("tiny", 400), ("paper", 72)):
    config, notes = for_corpus(preset_config(preset, "signer"), FingerspellingOptions("s", "r"), clips, has_crops=False)
    print(config.backbone, len(notes), end=" ")
    if config.backbone == "resnet18-half":
        assert "layer2.1.conv2.weight" in pretrained_weights(config.backbone, config.weights)
"""
    assert run_python(code, env={**os.environ, "HF_HUB_OFFLINE": "0"}) == "resnet18-half 0 tiny 0 alexnet 0 "
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    assert run_python(code, env=offline) == "tiny 1 tiny 0 alexnet 0 "


def test_a_run_keeps_the_pretrained_layers_and_only_the_name_of_their_file(tmp_path):
    weights = make_backbone("resnet18", is_fine=False).state_dict()
    save_tensors(str(tmp_path / "mine.safetensors"), weights)
    rows = [{"path": f"{split}.mp4", "label": "a", "split": split, "frames": 4} for split in ("train", "dev")]
    signreel.prepare(write_corpus(tmp_path / "source", rows), tmp_path / "set", **TINY)
    call = {"preset": "tiny", "backbone": "resnet18-half", "epochs": 1, "attention": False, "language_model": False}
    run = tmp_path / "run"
    trained = signreel.train("fingerspelling", tmp_path / "set", run, weights=tmp_path / "mine.safetensors", **call)
    assert trained.record.config["weights"] == "mine.safetensors"
    kept = load_tensors(str(run / "round-0.safetensors"))
    assert kept["backbone.layer2.1.conv2.weight"].equal(weights["layer2.1.conv2.weight"])
