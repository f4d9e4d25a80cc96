"""The window's theme and icons, and the demo model."""
