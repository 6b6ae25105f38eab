"""Compares Pirogue with Paddle, ONNX Runtime and ONNX's own tests."""
