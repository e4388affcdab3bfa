"""The rule for runtimes without Python: an ONNX graph, and test vectors for a port by hand."""
