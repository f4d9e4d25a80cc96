"""`python -m onnxscope_app` is the `onnxscope` command."""

from onnxscope_app.cli import main

main()
