"""Dialogs. None runs an event loop of its own, so the window behind it stays live."""
