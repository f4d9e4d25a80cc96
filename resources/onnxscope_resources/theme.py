"""The colours of the window, by what they mean."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Theme:
    name: str
    canvas: str
    """Behind the graph and the heatmaps."""
    panel: str
    raised: str
    """Buttons and nodes."""
    border: str
    text: str
    muted: str
    selected: str
    a: str
    b: str
    good: str
    warning: str
    bad: str
    nan: str
    inf: str


DARK = Theme(
    name="dark",
    canvas="#14161a",
    panel="#1c1f26",
    raised="#272b35",
    border="#363c49",
    text="#e3e6ec",
    muted="#9099a8",
    selected="#33415f",
    a="#58a6ff",
    b="#f0a04b",
    good="#4cc38a",
    warning="#e8c547",
    bad="#f2556a",
    nan="#ffffff",
    inf="#ff00cc",
)
LIGHT = Theme(
    name="light",
    canvas="#f6f7f9",
    panel="#eceef2",
    raised="#ffffff",
    border="#c9ced8",
    text="#1b1f27",
    muted="#5c6575",
    selected="#cfe0fb",
    a="#1667d1",
    b="#b8620a",
    good="#178a52",
    warning="#9a7500",
    bad="#cf2540",
    nan="#00ffff",  # white would look like nothing at all
    inf="#ff00cc",
)
