"""The part of ONNX Runtime's tools for Transformers that clients need to run a model."""
