"""The window itself: its docks, bars, commands, files and settings."""
