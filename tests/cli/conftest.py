import pytest

from onnxscope_app.cli import main


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)

    def call(line, *more):
        with pytest.raises(SystemExit) as end:
            main([*line.split(), *more])
        return end.value.code, *capsys.readouterr()

    return call
