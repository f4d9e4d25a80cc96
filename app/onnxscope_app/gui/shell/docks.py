"""Where the panels are: docks that can be moved, hidden, remembered and put back."""

from collections.abc import Mapping

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDockWidget, QMainWindow, QTabWidget, QWidget

from onnxscope_app.gui.shell.settings import Settings

LAYOUT_VERSION = 1
"""A layout that was saved under another version is ignored."""
GRIP = 4
"""The height of the edge that a dock is dragged by."""

_Area = Qt.DockWidgetArea
_SIDES = {"Graph": _Area.LeftDockWidgetArea, "Inspector": _Area.RightDockWidgetArea}


class Docks:
    """The graph is on the left, the inspector on the right, and the rest are tabs at the bottom."""

    def __init__(self, window: QMainWindow, panels: Mapping[str, QWidget], settings: Settings) -> None:
        self._window = window
        self._settings = settings
        self._docks = {title: _Dock(title, panel, window) for title, panel in panels.items()}
        window.setDockOptions(QMainWindow.DockOption.AllowTabbedDocks | QMainWindow.DockOption.AllowNestedDocks)
        window.setTabPosition(_Area.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        if not window.restoreGeometry(settings.state("geometry")):
            window.resize(window.screen().availableSize().boundedTo(QSize(1600, 960)))
        self.reset()
        window.restoreState(settings.state("layout"), LAYOUT_VERSION)

    def __getitem__(self, title: str) -> QDockWidget:
        return self._docks[title]

    def toggles(self) -> list[QAction]:
        return [dock.toggleViewAction() for dock in self._docks.values()]

    def reveal(self, title: str) -> None:
        self[title].show()
        self[title].raise_()

    def reset(self) -> None:
        window = self._window
        for title, dock in self._docks.items():
            dock.hide()  # or the window would grow to hold all the tabs side by side
            dock.setFloating(False)
            window.addDockWidget(_SIDES.get(title, _Area.BottomDockWidgetArea), dock)
        first, *others = (dock for title, dock in self._docks.items() if title not in _SIDES)
        for dock in others:
            window.tabifyDockWidget(first, dock)
        for dock in self._docks.values():
            dock.show()
        first.raise_()
        widths = [max(round(window.width() * 0.28), 425), max(round(window.width() * 0.19), 290)]
        window.resizeDocks([self[title] for title in _SIDES], widths, Qt.Orientation.Horizontal)
        window.resizeDocks([first], [round(window.height() * 0.2)], Qt.Orientation.Vertical)

    def save(self) -> None:
        self._settings.save_state("geometry", self._window.saveGeometry())
        self._settings.save_state("layout", self._window.saveState(LAYOUT_VERSION))


class _Dock(QDockWidget):
    def __init__(self, title: str, panel: QWidget, window: QMainWindow) -> None:
        super().__init__(title, window)
        self.setObjectName(title)
        self.setWidget(panel)
        self._grip = _Grip(self)
        self.setTitleBarWidget(self._grip)
        self.topLevelChanged.connect(self._dress)

    def _dress(self, floating: bool) -> None:
        """A floating dock needs a real title bar, to be moved and closed by."""
        self.setTitleBarWidget(None if floating else self._grip)  # type: ignore[arg-type]


class _Grip(QWidget):
    """A thin edge to drag a dock by, in place of a title bar."""

    def __init__(self, dock: QDockWidget) -> None:
        super().__init__(dock)
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.setProperty("surface", "canvas" if dock.objectName() == "Graph" else "")
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        self.setToolTip("Drag to move this panel")

    def sizeHint(self) -> QSize:
        return QSize(GRIP, GRIP)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()
