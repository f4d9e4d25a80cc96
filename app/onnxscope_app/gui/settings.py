"""What the window remembers between runs."""

from pathlib import Path

from PySide6.QtCore import QByteArray, QSettings

from onnxscope_resources.theme import DARK, LIGHT, Theme

THEMES = {theme.name: theme for theme in (DARK, LIGHT)}

_RECENT_FILES = 8


class Settings:
    def __init__(self, path: Path | None = None) -> None:
        """The user's own, unless a file is named."""
        ini = QSettings.Format.IniFormat
        user = QSettings.Scope.UserScope
        self._store = QSettings(str(path), ini) if path else QSettings(ini, user, "onnxscope", "window")

    @property
    def theme(self) -> Theme:
        return THEMES.get(str(self._store.value("theme")), DARK)

    @theme.setter
    def theme(self, theme: Theme) -> None:
        self._store.setValue("theme", theme.name)

    @property
    def recent(self) -> list[str]:
        paths = self._store.value("recent", [], list)
        return [str(path) for path in paths] if isinstance(paths, list) else []

    def remember(self, path: Path) -> None:
        newest = str(path.absolute())
        self._store.setValue("recent", list(dict.fromkeys([newest, *self.recent]))[:_RECENT_FILES])

    def forget_recent(self) -> None:
        self._store.remove("recent")

    def state(self, key: str) -> QByteArray:
        """As Qt saved it, or empty."""
        saved = self._store.value(key)
        return saved if isinstance(saved, QByteArray) else QByteArray()

    def save_state(self, key: str, state: QByteArray) -> None:
        self._store.setValue(key, state)
