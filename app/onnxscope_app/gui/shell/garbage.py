"""Keeps Python's collector from freezing the window.

A full collection holds the GIL while it walks every object: a third of a second with 50,000 nodes and their records.
Those live as long as their run, so they are put out of its reach as they come, and are collected when the run ends.
That is the only full collection: reading and laying out a large model would set off several.
A high threshold, which is all that the command line needs, is not enough: with that alone the longest stall while
a model opens was 160 to 250 ms, in place of about 70.
"""

import gc

from PySide6.QtCore import QObject

from onnxscope_app.gui.session.commands import Start
from onnxscope_app.gui.session.session import Session

_NEVER = 2**31 - 1


class Collector(QObject):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._run: object = None
        gc.freeze()
        gc.set_threshold(2000, 5, _NEVER)
        session.loaded.connect(gc.freeze)
        session.moved.connect(self._set_aside)
        session.changed.connect(self._collect_last_run)

    def _set_aside(self) -> None:
        gc.collect(1)
        gc.freeze()

    def _collect_last_run(self) -> None:
        """Once the worker has let go of it. Its weights are held in cycles, and on the GPU too."""
        session = self._session
        if session.setup is not self._run and not session.worker.waiting(Start):
            ended, self._run = self._run is not None, session.setup
            if ended:
                gc.unfreeze()
                gc.collect()
            gc.freeze()
