"""Where the panels are: docks that can be moved, hidden, remembered and put back."""

from collections.abc import Mapping

from PySide6.QtCore import QByteArray, QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QApplication, QDockWidget, QMainWindow, QTabWidget, QVBoxLayout, QWidget

from onnxscope_app.gui.shell.settings import Settings

LAYOUT_VERSION = 1
"""A layout that was saved under another version is ignored."""
GRIP = 4
"""The height of the edge that a dock is dragged by."""

_ROOMY, _FRAME = QSize(1600, 960), QSize(20, 60)
"""The size at a first launch, on a screen with room for that and a frame. On a smaller one it is maximised."""
_Area = Qt.DockWidgetArea
_SIDES = {"Graph": _Area.LeftDockWidgetArea, "Inspector": _Area.RightDockWidgetArea}


class Docks:
    """The graph is on the left, the inspector on the right, and the rest are tabs at the bottom."""

    def __init__(self, window: QMainWindow, centre: QWidget, panels: Mapping[str, QWidget], settings: Settings) -> None:
        window.setCentralWidget(centre)
        self._window = window
        self._settings, self._centre = settings, centre
        self._docks = {title: _Dock(title, panel, window) for title, panel in panels.items()}
        window.setDockOptions(QMainWindow.DockOption.AllowTabbedDocks | QMainWindow.DockOption.AllowNestedDocks)
        window.setTabPosition(_Area.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        window.tabifiedDockWidgetActivated.connect(lambda dock: dock.widget().setFocus())
        self._before_maximising: QByteArray | None = None
        self._folded: list[QDockWidget] = []
        """The one in front comes last."""
        if not window.restoreGeometry(settings.state("geometry")):
            room = window.screen().availableSize()
            window.resize(room.boundedTo(_ROOMY))
            if room.boundedTo(_ROOMY + _FRAME) != _ROOMY + _FRAME:
                window.setWindowState(Qt.WindowState.WindowMaximized)
        self.reset()
        if window.restoreState(layout := settings.state("layout"), LAYOUT_VERSION):
            # A panel that the saved layout does not know would get a place of its own.
            for title, dock in self._docks.items():
                if title.encode("utf-16-be") not in bytes(layout.data()):
                    window.tabifyDockWidget(self["Timeline"], dock)

    def __getitem__(self, title: str) -> QDockWidget:
        return self._docks[title]

    def toggles(self) -> list[QAction]:
        return [dock.toggleViewAction() for dock in self._docks.values()]

    @property
    def maximised(self) -> bool:
        return self._before_maximising is not None

    @property
    def folded(self) -> bool:
        return bool(self._folded)

    def reveal(self, title: str) -> None:
        self.restore()
        self[title].show()
        self[title].raise_()

    def maximise(self, panel: QWidget | None = None) -> None:
        """The panel, or the one with the focus, fills the window. If one already does, all come back."""
        centre, focus = self._centre, panel or QApplication.focusWidget()
        was_maximised = self.maximised
        self._unmaximise()
        if was_maximised and not panel:
            return
        chosen = next((dock for dock in self._docks.values() if focus and dock.isAncestorOf(focus)), centre)
        self._before_maximising = self._window.saveState(LAYOUT_VERSION)
        for widget in (*self._docks.values(), centre):
            if not (isinstance(widget, QDockWidget) and widget.isFloating()):
                widget.setVisible(widget is chosen)
        if focus and chosen.isAncestorOf(focus):
            focus.setFocus()

    def fold(self) -> None:
        """Hides the tabs at the bottom, or brings them back."""
        was_folded = self.folded
        self.restore()
        area = self._window.dockWidgetArea
        shown = (dock for dock in self._docks.values() if dock.isVisible() and not (was_folded or dock.isFloating()))
        self._folded = sorted((d for d in shown if area(d) == _Area.BottomDockWidgetArea), key=lambda d: d.x() >= 0)
        for dock in self._folded:
            dock.hide()

    def restore(self) -> None:
        """Undoes both maximising and folding."""
        self._unmaximise()
        for dock in self._folded:
            dock.show()
            dock.raise_()
        self._folded = []

    def _unmaximise(self) -> None:
        if self._before_maximising is not None:
            self._centre.show()
            self._window.restoreState(self._before_maximising, LAYOUT_VERSION)
            self._before_maximising = None

    def reset(self) -> None:
        window = self._window
        self.restore()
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
        self.restore()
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
        # To Qt, a panel behind another tab is still visible, and it would be filled at every step.
        policy = panel.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        panel.setSizePolicy(policy)
        self.visibilityChanged.connect(panel.setVisible)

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
        QVBoxLayout(self).setContentsMargins(GRIP, GRIP, 0, 0)
