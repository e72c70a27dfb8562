"""Turns ONNX, QDQ and QONNX files into models. It needs the `onnx` extra."""
