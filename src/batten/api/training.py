"""From a source to fits: in memory, streamed, on a cluster, or group by group."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from batten import forks, threads
from batten.answers.derive import with_derived
from batten.answers.dominance import watched
from batten.answers.screening import screened
from batten.api.fit import Fit
from batten.api.formulas import rows_as_in
from batten.api.grouped import Grouped, members
from batten.api.origin import Origin, reading_of, run
from batten.api.plates import Plate, solved_together
from batten.api.preparing import prepared
from batten.api.recipe import Recipe
from batten.api.roles import settle
from batten.api.tallies import spelt_out
from batten.api.using import result_of
from batten.data.checks import classification_data, regression_data
from batten.data.coded import as_they_come, streamed_as_they_come
from batten.data.files.numbering import Lines
from batten.data.files.selection import Dropped
from batten.data.files.source import Source
from batten.data.files.stream import PLACE, Roles, Stream, Total, gathered
from batten.data.frames import FrameSource, level_orders
from batten.data.memory import available_bytes, require_memory
from batten.data.schema import Schema
from batten.data.sizes import require_sizes
from batten.data.training import Data, in_memory
from batten.errors import BattenError, InputError, collect_warnings, listing, warn, warnings_about
from batten.models.result import Result
from batten.rows import Chunk
from batten.selection.filling.searching import as_fitted
from batten.selection.many_groups import bent_by_chance
from batten.wording import option

_STREAM_BYTES = 64e6
_COPIES = 4  # the batches, the inputs, and a fold's share of them
_LOCAL_BYTES = 300  # a row, for its sorted sites and the search for a window
_SLOW_LOCAL_ROWS = 30_000
_MOST_GROUPS = 1000

Solved = tuple[Result, Origin]


def as_labels(column: pl.Series) -> pl.Series:
    """Booleans as booleans, and whole numbers as integers."""
    if column.dtype == pl.String:
        return column == "true" if column.is_in(["true", "false"]).all() else column
    return column.cast(pl.Int64) if ((column == column.round()) & (column.abs() < 2**53)).all() else column


def _orders(source: Source, roles: Roles, recipe: Recipe) -> dict[str, list[str]]:
    """In a formula, levels that are numbers go by value."""
    return {name: [] for name in roles.features if recipe.kind == "formula"} | level_orders(source)


def _data(source: Source, frame: pl.DataFrame, roles: Roles, recipe: Recipe) -> Data:
    orders = _orders(source, roles, recipe)
    schema, X = Schema.of(roles.inputs(frame), recipe.intercept, orders=orders, coded=roles.coded)
    inputs, y = (
        (source.with_conventions(roles.weighing(schema), roles.kinds), X),
        frame[roles.target],
    )
    if recipe.classify and y.n_unique() > max(len(y) / 2, 10):
        raise InputError(
            f"The target {y.name!r} has {y.n_unique():,} different values in {len(y):,} rows, so they are "
            f"not classes. Check {option('target', python='the target')} and {option('model')}."
        )
    data = (classification_data if recipe.classify else regression_data)(
        *inputs, y, roles.weights(frame), roles.groups(frame)
    )
    if (x_sigmas := roles.x_sigmas(frame, schema)) is not None:
        data = replace(data, rows=replace(in_memory(data.rows, option("x_sigma")), x_sigmas=x_sigmas))
    data = as_they_come(data) if roles.coded else data
    return data if frame[PLACE][-1] == frame.height - 1 else replace(data, places=frame[PLACE].to_numpy())


def _groups(frame: pl.DataFrame, by: str) -> dict[str, pl.Series]:
    """Each level's rows."""
    if (count := frame[by].n_unique()) > _MOST_GROUPS:
        raise InputError(
            f"{by} has {count:,} levels, above the limit of {_MOST_GROUPS:,} groups. Check {option('by')}."
        )
    places = frame.select(level=frame[by]).with_row_index().group_by("level", maintain_order=True).all()
    return dict(zip(map(str, places["level"]), places["index"], strict=True))


def _each_group(
    source: Source,
    by: str,
    parts: dict[str, pl.DataFrame],
    read: Callable[[pl.DataFrame], Data],
    solve: Callable[[Data], Solved],
    lines: Lines,
) -> Iterator[tuple[str, Fit | str]]:
    """Each group's fit, or the reason why it has none. Groups are read here, and solved on every core."""

    def attempt(work: Callable[[Any], Any], item: tuple[str, Any]) -> tuple[str, Any]:
        level, given = item
        try:
            with warnings_about(f"{by} = {level}"):
                return level, given if isinstance(given, BattenError) else work(given)
        except BattenError as error:
            return level, error

    groups = [attempt(read, item) for item in parts.items()]
    known = [lines, *(data for _, data in groups)]
    for level, outcome in forks.gather(partial(attempt, solve), groups, known=known):
        try:
            with rows_as_in(source):
                if isinstance(outcome, BattenError):
                    raise outcome
        except BattenError as error:
            yield level, str(error)
        else:
            yield level, Fit(*outcome)


def _require_enough(rows: int, needed: int) -> None:
    if rows < needed:
        raise InputError(
            f"It is too small: {rows:,} usable row{('s' if rows != 1 else '')}, and the fit needs at least {needed:,}."
        )


def _solved(
    source: Source,
    data: Data,
    recipe: Recipe,
    assess: bool,
    dropped: Callable[[], Dropped],
    lines: Lines | None = None,
    streamed: Roles | None = None,
) -> Solved:
    if isinstance(data.rows, Chunk) or not recipe.scales_inputs:  # streamed least squares serves any size
        require_sizes(data, recipe.scales_inputs)
    if counts := recipe.settings.get("counts"):
        data = replace(data, targets=(counts.target,))
    with collect_warnings() as raised, threads.single_blas:
        chosen, data, remarks = prepared(recipe, data, lines or Lines())
    origin = Origin.of(chosen.spec(), data, chosen.settings.get("cv"), recipe.seed, source.paths)

    def work() -> Result:
        for warning in raised:
            warn(warning)
        result = origin.assessed() if assess else origin.fitted()
        result = screened(watched(result, as_fitted(result, data), lines))
        result = replace(result, remarks=(*remarks, *result.remarks))
        return with_derived(result, recipe.settings.get("derive"))

    result = run(work)
    if streamed:  # a later batch may have shown a code or a decimal mark
        result = replace(
            result, schema=replace(result.schema, spellings=source.first.spellings(streamed.kinds))
        )
    settings = {"model": recipe.kind, **recipe.settings}
    provenance = (
        origin.provenance(result, settings) | reading_of(source, dropped(), result) | {"call": recipe.call}
    )
    result = replace(result, provenance=provenance, model=result.model.naming_rows(lines or Lines()))
    origin = replace(origin, lines=lines)
    result = origin.reviewed(result) if assess else result
    return result, replace(origin, data=None) if assess and source.paths else origin


def _fit(source: Source, *arguments: Any, **settings: Any) -> Fit:
    with rows_as_in(source):
        return Fit(*_solved(source, *arguments, **settings))


def _in_memory(source: Source, roles: Roles, by: str | None, recipe: Recipe, assess: bool) -> Fit | Grouped:
    dropped, lines, skipped = Dropped(), Lines(), dict[str, str]()
    frame = gathered(source, roles, dropped, lines)
    if recipe.classify:
        frame = spelt_out(source, frame.with_columns(as_labels(frame[roles.target])), roles, by)
    if by is None:
        if frame.height < 2:
            raise InputError(f"{source.name} has one complete row, and a fit needs at least two. Add rows.")
        return _fit(source, _data(source, frame, roles, recipe), recipe, assess, lambda: dropped, lines)

    def read(part: pl.DataFrame) -> Data:
        _require_enough(part.height, 3)
        data, degree = _data(source, part, roles, recipe), recipe.settings.get("degree")
        fixed = isinstance(degree, int) and recipe.kind != "local"
        _require_enough(part.height, data.rows.width + 1 + (degree if fixed and degree is not None else 1))
        return data

    def solve(data: Data) -> Solved:
        return _solved(source, data, recipe, assess, lambda: dropped, lines)

    parts = _groups(frame, by)
    stacks = solved_together(frame, by, roles, recipe)
    solved = {level for levels, _ in stacks for level in levels}
    models: Any = {}
    unsolved = {level: frame[rows] for level, rows in parts.items() if level not in solved}
    for level, outcome in _each_group(source, by, unsolved, read, solve, lines):
        if isinstance(outcome, str):
            skipped[level] = outcome
        else:
            models[level] = outcome
    if len(skipped) == len(parts):
        level, reason = next(iter(skipped.items()))
        raise InputError(f"No group could be fitted. For {by} = {level}: {reason}")
    plain = recipe.kind == "auto" and recipe.settings.keys() <= {"cv", "covariance"}
    for level in bent_by_chance({level: result_of(own) for level, own in models.items() if plain}):
        data = _data(source, frame[parts[level]], roles, recipe)
        if data.table is None and data.survey.n == result_of(models[level]).model.survey.n:
            with warnings_about(f"{by} = {level}"):
                models[level] = _fit(
                    source, data, replace(recipe, kind="linear"), assess, lambda: dropped, lines
                )

    def later(level: str) -> Fit:
        with warnings_about(f"{by} = {level}"), rows_as_in(source):
            return Fit(*solve(read(frame[parts[level]])))

    sizes = {level: len(rows) for level, rows in parts.items()}
    if stacks:
        models = Plate(
            {level: n for level, n in sizes.items() if level not in skipped}, models, stacks, later, recipe
        )
    for level in sorted(level for name, level in dropped.levels if name == by and level not in parts):
        skipped[level] = "It has no usable row: each lacks the target or another value."
    return Grouped(by, models, skipped, sizes)


def _streamed(
    source: Source, roles: Roles, recipe: Recipe, total: Total | None = None, assess: bool = True
) -> Fit:
    """The error of a file or a Dask frame is found at once, while the rows are known to be the same."""
    rows = Stream.of(source, roles, recipe.intercept, total, _orders(source, roles, recipe))
    schema = source.with_conventions(roles.weighing(rows.schema), roles.kinds)
    data = Data(schema, rows, (roles.target,), True, roles.group is not None)
    if roles.coded:
        coded, rows = rows, replace(rows, roles=replace(roles, coded=False))
        data = streamed_as_they_come(data, rows)
        rows.dropped, rows = coded.dropped, rows if data.table is None else coded
    if not assess:
        _ = data.survey  # not every fit takes it, and a later error needs it to tell whether the rows changed
    return _fit(source, data, recipe, assess, lambda: rows.dropped, streamed=roles)


def _on_cluster(source: Source, roles: Roles, recipe: Recipe, address: str) -> Fit:
    try:
        from batten.data.distributed import Partitions, connected
    except ImportError as error:
        raise InputError(
            f'{option("scheduler")} needs Dask. Install batten with its extra: pip install ".[dask]".'
        ) from error
    pieces: Any = source.pieces()
    with connected(address):
        return _streamed(source, roles, recipe, Partitions.of_values(pieces).total)


def _for_complete_rows(source: Source, roles: Roles, pilot: Fit | Grouped) -> Roles:
    """A column that a search of every row has no use for must not cost the rows in which it has gaps."""
    fillings = [result_of(model).schema.filling for model in members(pilot).values()]
    gappy = {c.name for own in fillings for c, fill in zip(own.columns, own.fills, strict=True) if fill.gaps}
    needed = {name for own in fillings for name in own.needed}
    idle = [name for name in roles.features if name in gappy - needed]
    if not 0 < len(idle) < len(roles.features):
        return replace(roles, complete=True)
    source.options.notice(f"The gaps in {listing(idle)} cost no rows, since the model has no use for them.")
    features = tuple(name for name in roles.features if name not in idle)
    kinds = {name: kind for name, kind in roles.kinds.items() if name not in idle or name == roles.group}
    return replace(roles, features=features, kinds=kinds, complete=True)


def train(
    source: Source,
    roles: Roles,
    by: str | None,
    recipe: Recipe,
    *,
    assess: bool,
    scheduler: str | None = None,
    total: Total | None = None,
    say: Callable[[str], None] = lambda text: None,
) -> Fit | Grouped:
    """`assess` finds the error now. `total` reads the source on Dask, and `say` warns of a long wait."""
    recipe = settle(source, roles, recipe)
    fit = partial(_train, source, by=by, recipe=recipe, scheduler=scheduler, total=total, say=say)
    if roles.coded and recipe.settings.get("gaps") == "drop":
        with collect_warnings():
            roles = _for_complete_rows(source, roles, fit(roles, assess=False))
    return fit(roles, assess=assess)


def _train(
    source: Source,
    roles: Roles,
    by: str | None,
    recipe: Recipe,
    assess: bool,
    scheduler: str | None,
    total: Total | None,
    say: Callable[[str], None],
) -> Fit | Grouped:
    rows = source.rows_estimate
    if roles.weight is None and "weight_kind" in recipe.settings:
        raise InputError(
            f"{option('weight_kind')} describes the weights. Name their column with {option('weight')}."
        )
    streams, local = recipe.spec().streams and by is None and not recipe.classify, recipe.kind == "local"
    if scheduler is not None:
        if not streams:
            raise InputError(
                f"{option('scheduler')} serves regressions that need only sums over the rows: not a local "
                f"fit, {option('by')}, "
                f"{option('cv', 'blocked')}, {option('covariance', 'HAC')} or the stochastic "
                "solver. Leave it out."
            )
        return _on_cluster(source, roles, recipe, scheduler)
    if streams and total is not None:
        return _streamed(source, roles, recipe, total)
    if streams and isinstance(source, FrameSource) and source.is_long:
        return _streamed(source, roles, recipe, assess=assess)
    if (
        streams
        and not source.is_piece
        and 8 * rows * roles.width(source) > min(_STREAM_BYTES, available_bytes() / _COPIES)
    ):
        return _streamed(source, roles, recipe)
    need = rows * (8 * _COPIES * len(roles.kinds) + _LOCAL_BYTES * local)
    require_memory(need, "A local fit" if local else "This fit", rows)
    if local and len(roles.features) > 1 and rows > _SLOW_LOCAL_ROWS and "tol" not in recipe.settings:
        say(
            "An exact local fit in several inputs takes time in step with the square of the rows. "
            f"{option('tol', 0.001)} is far quicker."
        )
    return _in_memory(source, roles, by, recipe, assess)
