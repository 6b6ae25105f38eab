"""Models that are fetched or exported. Each function leaves one at its last argument, unless that is there already."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.decoders import link_export

IMAGE_SHAPE = 1, 3, 224, 224


def download(repository: str, file: str, model: Path) -> None:
    if model.exists():
        return
    import huggingface_hub

    model.parent.mkdir(parents=True, exist_ok=True)
    model.unlink(missing_ok=True)  # The hub's cache may have been cleared.
    model.symlink_to(huggingface_hub.hf_hub_download(repository, file))


def write_kokoro(model: Path) -> None:
    """As published, its vocoder reads the phase of STFT bins that hold only rounding errors, and the peers' outputs
    differ by 0.8 in norm. Here it reads their magnitude twice, so that answers can be compared.
    """
    if model.exists():
        return
    import huggingface_hub
    import onnx

    network = onnx.load(huggingface_hub.hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    (polar,) = (node for node in network.graph.node if node.name.endswith("/generator/Concat_3"))
    magnitude, _phase = polar.input
    polar.input[:] = magnitude, magnitude
    model.with_suffix(".part").write_bytes(network.SerializeToString())
    model.with_suffix(".part").rename(model)


def export_transformers(repository: str, task: str, model: Path) -> None:
    link_export((repository, task), model.parent)


def export_torchvision(name: str, settings: dict[str, float], model: Path) -> None:
    """With seeded weights. Batch norms get the statistics of some noise, or else the activations would vanish."""
    if model.exists():
        return
    import torch
    import torchvision

    torch.manual_seed(0)
    network, batch = torchvision.models.get_model(name, **settings), torch.rand(8, *IMAGE_SHAPE[1:]) * 2 - 1
    torch.optim.swa_utils.update_bn([batch], network)
    part = model.with_suffix(".part")
    torch.onnx.export(network.eval(), (batch[:1],), part, input_names=["x"], external_data=False, verbose=False)
    part.rename(model)


def quantise_classifier(repository: str, model: Path) -> None:
    """Statically, by ONNX Runtime. With 7-bit weights, the peers' sums do not saturate on a CPU that lacks VNNI."""
    if model.exists():
        return
    from onnxruntime.quantization import QuantType, quantize_static

    source = link_export((repository, "image-classification"), model.with_suffix(".source")) / "model.onnx"
    pictures = (
        {"pixel_values": each} for each in np.random.default_rng(1).uniform(-1, 1, (4, *IMAGE_SHAPE)).astype(np.float32)
    )
    reader, part = SimpleNamespace(get_next=lambda: next(pictures, None)), model.with_suffix(".part")
    quantize_static(source, part, reader, per_channel=True, reduce_range=True, activation_type=QuantType.QUInt8)
    part.rename(model)
