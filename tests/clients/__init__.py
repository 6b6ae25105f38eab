"""Published clients of ONNX Runtime and Paddle, which run unedited on the stand-ins."""
