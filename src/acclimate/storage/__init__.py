"""The saved folder and its migrations, CSV and ONNX."""
