"""Recordings, and the report that explains one."""

import ctypes
import html
import os
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from . import _driver, _native
from ._errors import Error
from ._files import PROGRAM

if TYPE_CHECKING:
    from ._heap import Heap

File = str | os.PathLike[str]


class Report:
    """What a recording shows. It prints as a summary, and a notebook shows its page."""

    def __init__(self, summary: str, page: str) -> None:
        self._summary, self._page = summary, page

    def __repr__(self) -> str:
        return self._summary

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script from the notebook's.
        return (
            '<iframe title="warpheap report" sandbox="allow-scripts" '
            f'style="width: 100%; height: 48em; border: 0" srcdoc="{html.escape(self._page)}">'
            "</iframe>"
        )

    def save(self, path: File) -> None:
        """Writes the page, which works offline."""
        Path(path).write_text(self._page, encoding="utf-8")


def report(recording: File) -> Report:
    """Explains a saved recording. It needs no GPU."""
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        command: list[File] = [PROGRAM, "report", "--output", page, "--", recording]
        ran = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
        if ran.returncode != 0:
            raise Error(ran.stderr.removeprefix("error: ").strip())
        return Report(ran.stdout.rstrip(), page.read_text(encoding="utf-8"))


class Recorder:
    """A series of snapshots, from `Heap.recorder`. It thins the series when that is long."""

    def __init__(self, heap: "Heap") -> None:
        self._heap, self._handle, self._lock = heap, ctypes.c_void_p(), threading.Lock()
        _native.call("recorder_create", ctypes.byref(self._handle), 0)
        _native.when_dropped(self, _native.release, "recorder_destroy", self._handle)

    def record(self, label: str, *, stream: _driver.Stream = None) -> None:
        """Queues a snapshot after the stream's work, and does not wait for it."""
        text, handle = _native.c_string(label, "a label"), _driver.stream_handle(stream)
        with self._lock:
            self._heap._call("record", self._handle, text, handle)

    def save(self, path: File) -> None:
        """Writes the recording. If a kernel has stopped, it writes what there is, and raises."""
        with self._lock:
            name = _native.c_string(os.fsencode(path), "a path")
            _native.call("recorder_save", self._handle, name)

    def report(self) -> Report:
        """Explains the snapshots so far, and why a kernel stopped if one has."""
        with tempfile.TemporaryDirectory() as folder:
            recording = Path(folder, "recording.json")
            try:
                self.save(recording)
            except Error:
                if not recording.exists():
                    raise
            return report(recording)
