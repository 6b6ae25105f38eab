"""Whole networks."""

from paddle import nn
from paddle.vision import models

from .case import network
from .inputs import H, N, W, f32, i64

IMAGES = f32((1, 4), 3, (64, 80), (96, 64))

CASES = {
    "resnet18": network(lambda: models.resnet18(num_classes=10), IMAGES),
    "mobilenet_v2": network(lambda: models.mobilenet_v2(scale=0.5, num_classes=10), IMAGES),
    "mobilenet_v3": network(lambda: models.mobilenet_v3_small(num_classes=10), IMAGES),
    "shufflenet": network(lambda: models.shufflenet_v2_x0_25(num_classes=10), f32((1, 4), 3, 64, 64)),
    "squeezenet": network(lambda: models.squeezenet1_1(num_classes=10), IMAGES),
    "densenet": network(lambda: models.densenet121(num_classes=10), IMAGES),
    "googlenet": network(lambda: models.googlenet(num_classes=10), f32((1, 2), 3, 224, 224)),
    "lstm": network(
        lambda: nn.Sequential(nn.Embedding(50, 24), nn.LSTM(24, 32, 3, "bidirect")), i64.within(0, 50)(N, H)
    ),
    "gru_cell_loop": network(lambda: nn.BiRNN(nn.GRUCell(12, 20), nn.GRUCell(12, 20)), f32(N, H, 12)),
    "transformer": network(lambda: nn.Transformer(32, 4, 2, 2, 64, activation="gelu"), f32(N, H, 32), f32(N, W, 32)),
}
