"""Seeded ONNX graphs that are aimed at the optimiser and the fast kernels, and held to two oracles.

`generate` makes a seed's model and calls, as a chain of steps from `layers`, `elementwise`, `transformers`, `movement`
and `regions`. `judge` says whether Pirogue is wrong on them, and `shrink` makes a finding small.
"""
