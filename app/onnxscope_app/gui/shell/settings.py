"""What the window remembers between runs."""

import json
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from os import fsencode
from pathlib import Path

from PySide6.QtCore import QByteArray, QSettings

from onnxscope.inputs.options import Source
from onnxscope.inputs.tokens import prompt_file
from onnxscope_app.job import DEMO, Job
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
    def folder(self) -> Path:
        return Path(self._store.fileName()).parent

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

    def remember_inputs(self, job: Job) -> None:
        sources = {"": job.inputs_file, **job.inputs}
        parsed = {name: Source.parse(words) for name, words in sources.items() if words}
        files = {name: replace(each, path=each.path.absolute()) for name, each in parsed.items() if each.exists}
        kept = {
            "files": {name: [str(each.path), each.options] for name, each in files.items()},
            "literals": {name: words for name, words in job.inputs.items() if name not in files},
            "dims": dict(job.dims),
            "seed": job.seed,
            "sample": job.sample,
            "prompt": f"@{prompts.absolute()}" if (prompts := prompt_file(job.prompt or "")) else job.prompt,
            "tokenizer": job.tokenizer and str(job.tokenizer.absolute()),
            "frames": job.frames,
            "carry": dict(job.carry),
        }
        self._store.setValue(_inputs_key(job), json.dumps(kept))

    def with_inputs(self, job: Job) -> Job:
        """Those last chosen for its model, unless it has its own, or one of their files is gone."""
        if job.inputs_file or job.inputs or job.dims or job.prompt is not None:
            return job
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            kept = json.loads(str(self._store.value(_inputs_key(job))))
            files = {name: Source(Path(path), options) for name, (path, options) in kept["files"].items()}
            if all(each.exists for each in files.values()):
                return replace(
                    job,
                    inputs_file=files.pop("").spelled if "" in files else None,
                    inputs=kept["literals"] | {name: str(each.spelled) for name, each in files.items()},
                    dims={name: int(size) for name, size in kept["dims"].items()},
                    seed=job.seed or int(kept["seed"]),
                    sample=int(kept["sample"]),
                    prompt=None if kept.get("prompt") is None else str(kept["prompt"]),
                    tokenizer=job.tokenizer or (Path(kept["tokenizer"]) if kept.get("tokenizer") else None),
                    frames=job.frames or int(kept.get("frames") or 0) or None,
                    carry=job.carry or dict(kept.get("carry", {})),
                )
        return job

    def flush(self) -> None:
        self._store.sync()

    def state(self, key: str) -> QByteArray:
        """As Qt saved it, or empty."""
        saved = self._store.value(key)
        return saved if isinstance(saved, QByteArray) else QByteArray()

    def save_state(self, key: str, state: QByteArray) -> None:
        self._store.setValue(key, state)


def _inputs_key(job: Job) -> str:
    """A path cannot be a key, as its slashes would make groups."""
    model = DEMO if job.model == DEMO else Path(job.model).expanduser().absolute()
    return f"inputs/{sha256(fsencode(model)).hexdigest()[:24]}"
