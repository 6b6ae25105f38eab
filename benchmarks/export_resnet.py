"""Saves Paddle's ResNet-50, with seeded random weights, under the path that is its argument."""

import sys

import paddle

if __name__ == "__main__":
    paddle.seed(0)
    network = paddle.vision.models.resnet50()
    network.eval()
    paddle.jit.save(network, sys.argv[1], input_spec=[paddle.static.InputSpec([None, 3, 224, 224], name="x")])
