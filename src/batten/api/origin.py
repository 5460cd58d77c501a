"""Where a fit came from: what it needs to work out its error later, and its provenance."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

import numpy as np

from batten import threads
from batten.answers.review import reviewed
from batten.api.unused import settled
from batten.data.files.numbering import Lines
from batten.data.files.selection import Dropped
from batten.data.files.source import Source
from batten.data.training import Data
from batten.data.untidy import closed_categories
from batten.errors import BattenWarning, InputError, collect_warnings, listing, warn
from batten.linalg.survey import Survey
from batten.models.result import Result
from batten.rows import Chunk
from batten.selection.filling.searching import as_fitted
from batten.selection.refit import with_error
from batten.selection.spec import Spec
from batten.values import frozen
from batten.version import VERSION


def run(work: Callable[[], Result]) -> Result:
    """Do some fitting. Its warnings are raised once it has succeeded, and kept with the result."""
    with collect_warnings() as raised, threads.single_blas:
        result = settled(work())
    new = [warning for warning in raised if str(warning) not in result.warnings]
    for warning in new:
        warn(warning)
    return replace(result, warnings=(*result.warnings, *map(str, new))) if new else result


def _lost_levels(result: Result, dropped: Dropped) -> list[str]:
    """Name the levels that went with the dropped rows."""
    notes = []
    for column in closed_categories(result.schema) if dropped.levels else ():
        lost = sorted(
            level for name, level in dropped.levels if name == column.name and level not in column.levels
        )
        if lost:
            notes.append(
                f"That left no row whose {column.name} is {listing(lost)}, so the model cannot predict one."
            )
    return notes


def reading_of(source: Source, dropped: Dropped, result: Result) -> dict[str, Any]:
    notes = (
        *(source.options.notices | dropped.notices),
        *dropped.sentence("dropped"),
        *_lost_levels(result, dropped),
    )
    return {"data": Path(source.name).name, "rows_dropped": dropped.rows, "notes": notes}


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None


def _as_text(value: Any) -> Any:
    return value if isinstance(value, bool | int | float | str | None) else str(value)[:1000]


@frozen
class Origin:
    """`data` is None where the rows were not kept. `files` maps each file read to its size and time."""

    spec: Spec
    data: Data | None
    cv: Any
    seed: int
    files: dict[Path, Any]
    lines: Lines | None = None

    @staticmethod
    def of(spec: Spec, data: Data | None, cv: Any, seed: int, paths: Sequence[Path] = ()) -> "Origin":
        return Origin(
            spec, data, cv, seed, {path.resolve(): _stamp(path) for path in paths if path.is_file()}
        )

    def _rows(self) -> Data:
        if self.data is None:
            raise InputError(
                "This fit did not keep its rows, so it has no error yet. Use batten.assess(model, X, y)."
            )
        return self.data

    def fitted(self) -> Result:
        """By the same route as `assessed`, so that the two agree to the last bit."""
        return self.spec.shortcut(self._rows(), self.cv, self.seed).fit()

    def _has_changed(self) -> bool:
        """A long frame is not copied, so its owner may have written to it."""
        data = self._rows()
        return not isinstance(data.rows, Chunk) and not data.survey.matches(data.rows.reduce(Survey.of))

    def assessed(self, result: Result | None = None) -> Result:
        if result is not None and self._has_changed():
            warn(
                BattenWarning(
                    "The data have changed since the fit, so its error cannot be found. Fit them again."
                )
            )
            return result
        return with_error(self.spec, self._rows(), self.cv, self.seed, result)

    def alternatives(self, result: Result) -> list[tuple[Result, "Origin"]]:
        """Each of a search's other models, with its own origin."""
        with collect_warnings(), threads.single_blas:
            fit, found = self.spec.alternative_fits(self._rows()), []
        for number in range(1, len(result.alternatives) + 1):
            with collect_warnings():
                own = run(partial(fit, number))
            settings = result.provenance.get("settings", {}) | {"alternative": number}
            provenance = result.provenance | {"settings": settings}
            own = replace(own, provenance=provenance, model=own.model.naming_rows(self.lines or Lines()))
            found.append((own, replace(self, spec=self.spec.taking(number))))
        return found

    def reviewed(self, result: Result) -> Result:
        """With the answers that need the rows: all of them if they are in memory, and else the model's sample."""
        data = None if result.review is not None or self.data is None else as_fitted(result, self.data)
        with threads.single_blas:
            return reviewed(
                result, data.numbered if data and isinstance(data.rows, Chunk) else None, self.lines
            )

    def encoded_rows(self, result: Result) -> Chunk | None:
        """All the rows as the model takes them, if they are in memory."""
        held = self.data is not None and isinstance(self.data.rows, Chunk)
        return as_fitted(result, self._rows()).numbered if held else None

    def provenance(self, result: Result, settings: dict[str, Any]) -> dict[str, Any]:
        return {
            "version": VERSION,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "data": None,
            "rows": result.model.survey.n,
            "settings": {name: _as_text(value) for name, value in settings.items()},
        }

    def digest(self) -> str | None:
        """The SHA-256 of the file, of several files' own, or else of the rows as numbers."""
        parts, rows = [], self.data and self.data.rows
        if any(_stamp(path) != stamp for path, stamp in self.files.items()):
            return None
        for path in self.files:
            with path.open("rb") as stream:
                parts.append(file_digest(stream, "sha256").hexdigest())
        if not parts and isinstance(rows, Chunk) and isinstance(rows.X, np.ndarray):
            parts = [sha256(np.c_[rows.X, rows.y, rows.full_weights].astype("<f8").tobytes()).hexdigest()]
        return parts[0] if len(parts) == 1 else sha256("".join(parts).encode()).hexdigest() if parts else None
