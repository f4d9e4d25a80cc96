"""The `onnxscope` process, which `python -m onnxscope_app` starts too."""

from onnxscope_app import endings


def main() -> None:
    with endings.prompt(), endings.witnessed():
        from onnxscope_app import cli

        cli.main()


if __name__ == "__main__":
    main()
