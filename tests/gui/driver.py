"""Works the real window as a user does: with keys, clicks and dialogs."""

import numpy as np
import onnx
from onnx import TensorProto, helper
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QColor, QDragEnterEvent, QDropEvent, QImage, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QLineEdit, QMenu, QMessageBox, QTabBar

from onnxscope.tensors import to_host
from onnxscope_app.gui.dialogs.limits import RecordingDialog
from onnxscope_app.gui.session.session import Session
from onnxscope_app.gui.shell.window import Window
from tests.support.graphs import model_of
from tests.support.views import Look

X = np.float32([[1, -2, 3], [4, 5, -300]])


def submenu(menu, action):
    """After `action.menu()`, PySide 6.8 takes that menu's items for deleted once `action` is dropped."""
    return next((each for each in menu.findChildren(QMenu) if each.menuAction() is action), None)


class Driver:
    def __init__(self, qtbot, job, settings):
        self._qtbot = qtbot
        self.session = Session(job)
        self.window = Window(self.session, settings)
        self.session.failed.connect(self.window.report)
        self.session.open(job)
        self.window.resize(1366, 768)
        self.window.show()
        qtbot.waitExposed(self.window)
        self.settle()

    def until(self, condition):
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=90_000)

    def settle(self):
        self.until(lambda: not self.window.busy)

    def press(self, *shortcuts, wait=True):
        for keys in shortcuts:
            self.window.activateWindow()
            self.until(self.window.isActiveWindow)
            QTest.keySequence(self.window, QKeySequence(keys))
            if wait:
                self.settle()

    def click(self, widget, *at):
        QTest.mouseClick(widget, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier, *at)
        self.settle()

    def click_row(self, table, row):
        self.click(table.viewport(), table.visualRect(table.model().index(row, 0)).center())

    def open_tab(self, title):
        for bar in self.window.findChildren(QTabBar):
            for index in range(bar.count()):
                if bar.isVisible() and bar.tabText(index).startswith(title):
                    return self.click(bar, bar.tabRect(index).center())
        raise AssertionError(f"There is no tab {title!r}.")

    def find(self, name):
        self.press("Ctrl+F")
        fill(self.window.toolbar.search, name)
        QTest.keyClick(self.window.toolbar.search, Qt.Key.Key_Return)
        self.settle()

    def dialog(self):
        (dialog,) = [each for each in self.window.findChildren(QDialog) if each.isVisible()]
        return dialog

    def dismiss(self):
        """The text of the one message that is on show."""
        box = self.dialog()
        said = box.text()
        self.click(box.button(QMessageBox.StandardButton.Ok))
        return said

    def choose_path(self, path, wait=True):
        """Answers the file chooser that is on show."""
        for first in filter(RecordingDialog.isVisible, self.window.findChildren(RecordingDialog)):
            first.confirm.click()
        (chooser,) = [each for each in self.window.findChildren(QFileDialog) if each.isVisible()]
        chooser.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        chooser.accept()
        if wait:
            self.settle()

    def pick(self, lane, *path):
        """Goes down a lane's menu by the starts of its items' words."""
        menu = self.window.toolbar.lanes["ab".index(lane)].choices
        if path[1:]:
            menu.aboutToShow.emit()
            self.settle()
        for words in path:
            action = next(each for each in menu.actions() if each.text().replace("&", "").startswith(words))
            menu = submenu(menu, action)
        action.trigger()
        self.settle()

    def drop(self, path):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path))])
        how = Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        for event in (QDragEnterEvent(QPoint(9, 9), *how), QDropEvent(QPointF(9, 9), *how)):
            QApplication.sendEvent(self.window, event)
        self.settle()

    def value(self, name, lane):
        found = []
        self.session.worker.ask(Look(lambda engine: to_host(engine.run.value(name, lane))), found.append, found.append)
        self.until(lambda: found)
        return found[0]

    @property
    def selected(self):
        return self.window.selection.node and self.window.selection.node.name

    @property
    def cursor(self):
        return self.session.current and self.session.current.node.name

    @property
    def banner(self):
        return f"{self.window.banner.word.text()}: {self.window.banner.sentence.text()}"

    @property
    def details(self):
        return " ".join(self.window.inspector.details.toPlainText().split())


def fill(line, content):
    line.selectAll()
    QTest.keyClick(line, Qt.Key.Key_Delete)
    QTest.keyClicks(line, content)


def cells(table):
    model = table.model()
    return [
        [model.index(row, column).data() for column in range(model.columnCount())] for row in range(model.rowCount())
    ]


def pixels_like(widget, colour):
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGB32)
    return int((np.frombuffer(image.constBits(), np.uint32) == QColor(colour).rgb()).sum())


def save(folder, model, name="model.onnx"):
    onnx.save(model, folder / name)
    return str(folder / name)


def squares():
    """y = sqrt(x * x) + 1, which overflows float16 on X."""
    nodes = [
        helper.make_node("Mul", ["x", "x"], ["squared"], "square"),
        helper.make_node("Sqrt", ["squared"], ["size"], "root"),
        helper.make_node("Constant", [], ["one"], "one", value_float=1.0),
        helper.make_node("Add", ["size", "one"], ["y"], "add"),
    ]
    return model_of(nodes, {"x": X}, ["y"])


def doubling(trips):
    """Doubles x in a Loop, and then negates it."""
    scalar = helper.make_tensor_value_info
    body = helper.make_graph(
        [
            helper.make_node("Add", ["v", "v"], ["twice"], "double"),
            helper.make_node("Identity", ["go"], ["on"], "keep"),
        ],
        "body",
        [scalar("i", TensorProto.INT64, []), scalar("go", TensorProto.BOOL, []), scalar("v", TensorProto.FLOAT, [])],
        [scalar("on", TensorProto.BOOL, []), scalar("twice", TensorProto.FLOAT, [])],
    )
    nodes = [
        helper.make_node("Loop", ["trips", "", "x"], ["looped"], "loop", body=body),
        helper.make_node("Neg", ["looped"], ["y"], "negate"),
    ]
    return model_of(nodes, {"x": np.float32(1)}, ["y"], {"trips": np.int64(trips)})
