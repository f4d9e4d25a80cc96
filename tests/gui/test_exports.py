"""What the window writes, read back by other means."""

import json
import resource

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from PySide6.QtWidgets import QFileDialog

from onnxscope_app.gui.dialogs.limits import RecordingDialog
from tests.gui.driver import X, doubling, fill, squares


@pytest.fixture
def user(open_window):
    user = open_window(squares(), b="gpu-fp16", inputs={"x": str(X.tolist())})
    assert not user.window.banner.fix.isVisible() and not user.window.commands["html"].isEnabled()
    user.press("F5")
    return user


def export(user, command, path):
    user.window.commands[command].trigger()
    user.choose_path(path)
    return user.dismiss()


def test_the_banner_writes_a_fix_and_offers_to_compare_with_it(user, tmp_path):
    user.click(user.window.banner.fix)
    user.choose_path(tmp_path / "half")
    box = user.dialog()
    assert "Kept in fp32: " in box.text() and "square" in box.text()
    assert "Cast" in {node.op_type for node in onnx.load(tmp_path / "half.onnx").graph.node}
    user.click(next(button for button in box.buttons() if button.text() == "Compare with it"))
    assert user.banner.startswith("Match") and "against half.onnx" in user.window.windowTitle()
    assert not user.window.banner.fix.isVisible()


def test_no_fix_is_said_and_nothing_is_written(open_window, tmp_path):
    user = open_window(squares(), b="gpu-fp16", inputs={"x": str((X * 1e6).tolist())})
    assert "Nothing was written" in export(user, "fix", tmp_path / "half.onnx")
    assert not (tmp_path / "half.onnx").exists()


@pytest.mark.parametrize(("last", "expected"), [("", X * X), ("add", abs(X) + 1)])
def test_a_reproducer_runs_in_plain_onnxruntime(user, tmp_path, last, expected):
    user.press("Ctrl+Shift+E")
    dialog = user.dialog()
    fill(dialog.folder, str(tmp_path / "case"))
    fill(dialog.last, "nowhere")
    user.click(dialog.confirm)
    assert "no node 'nowhere'" in dialog.problem.text()
    fill(dialog.last, last)
    user.click(dialog.confirm)
    assert "square (Mul)" in user.dismiss()
    given, stored = (
        numpy_helper.to_array(onnx.load_tensor(tmp_path / f"case/test_data_set_0/{role}_0.pb"))
        for role in ("input", "output")
    )
    (result,) = onnxruntime.InferenceSession(tmp_path / "case/model.onnx").run(None, {"x": given})
    np.testing.assert_array_equal([result, stored], [expected, expected])


def test_a_reproducer_in_a_loop_is_of_the_selected_iteration(open_window, tmp_path):
    user = open_window(doubling(4), b=None, inputs={"x": "1"})
    user.press("F5")
    user.window.selection.choose_step(user.session.log.steps_of(user.session.model.find("double"))[2])
    user.press("Ctrl+Shift+E")
    fill(user.dialog().folder, str(tmp_path / "case"))
    user.click(user.dialog().confirm)
    assert numpy_helper.to_array(onnx.load_tensor(tmp_path / "case/test_data_set_0/input_0.pb")) == 4


def test_the_report_the_trace_and_the_recording(user, tmp_path):
    verdict = user.banner
    export(user, "html", tmp_path / "report")
    assert "overflows float16" in (tmp_path / "report.html").read_text()
    export(user, "trace", tmp_path / "trace")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any("square" in event["name"] for event in events)
    assert "every tensor" in export(user, "record", tmp_path / "run")
    user.drop(tmp_path / "run.onnxscope")
    assert user.session.recorded and user.banner == verdict


def test_a_failure_is_a_dialog_and_the_run_stays(user, tmp_path):
    assert "Cannot write" in export(user, "html", "/proc/report.html")
    user.press("Shift+F10")
    assert user.cursor == "root"


WRITERS = {
    "graph.png": lambda window: window.export_graph(),
    "graph.svg": lambda window: window.export_graph(),
    "tensor.npy": lambda window: window.save_tensor(),
    "tensor.png": lambda window: window.save_tensor(),
    "table.csv": lambda window: window.nodes.commands()[-1].trigger(),
    "report.html": lambda window: window.exports.html(),
    "trace.json": lambda window: window.exports.trace(),
    "run.onnxscope": lambda window: (
        window.exports.recording(window.view),
        window.findChildren(RecordingDialog)[-1].confirm.click(),
    ),
    "half.onnx": lambda window: window.exports.fix(),
}


def replace_file(user, path):
    WRITERS[path.name](user.window)
    user.dialog().setOption(QFileDialog.Option.DontConfirmOverwrite)
    user.choose_path(path)
    return user.dismiss()


def test_no_export_replaces_a_file_that_the_run_reads(open_window, tmp_path):
    np.save(source := tmp_path / "x.npy", X)
    user = open_window(squares(), b="gpu-fp16", inputs={"x": str(source)})
    user.press("F5")
    for name in WRITERS:
        (tmp_path / name).symlink_to(source)
        assert "which this run reads" in replace_file(user, tmp_path / name), name
    np.testing.assert_array_equal(np.load(source), X)


def test_on_a_full_disk_every_export_leaves_the_old_file(user, tmp_path):
    (folder := tmp_path / "full").mkdir()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for name in WRITERS:
        (folder / name).write_text("old")
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            said = replace_file(user, folder / name)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert "Cannot write" in said, name
    assert {path.name: path.read_text() for path in folder.iterdir()} == dict.fromkeys(WRITERS, "old")


def test_cancelling_leaves_no_file(open_window, tmp_path):
    user = open_window(doubling(500_000), b=None)
    user.window.commands["fix"].trigger()
    user.choose_path(tmp_path / "half.onnx", wait=False)
    user.until(lambda: user.window.status.cancel.isVisible() and user.session.progress)
    user.click(user.window.status.cancel)
    assert not list(tmp_path.glob("*half*")) and user.window.commands["run"].isEnabled()
