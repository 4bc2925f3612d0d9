"""Find a fitted model's columns in new data: by name where both sides have names, else by position."""

from dataclasses import replace

from jaxreg.data.arrays import ArrayTable
from jaxreg.data.schema import Schema
from jaxreg.data.tables import Column, Table
from jaxreg.data.tables.kinds import ROW_INDEX
from jaxreg.errors import InputError, listing, option


def match_columns(
    schema: Schema, used: list[str], table: Table | ArrayTable, *, is_frame: bool
) -> dict[str, str]:
    """The new table's name for each of the model's columns."""
    if table.names == schema.layout:
        return dict(zip(table.names, table.names, strict=True))
    sides = [schema.target, *filter(None, [schema.weight]), *schema.set_aside]
    found = {name: match for name in (*used, *sides) if (match := table.find(name))}
    has_all = all(name in found for name in used)
    if not ((schema.named or has_all) if table.named else schema.named and has_all and is_frame):
        _refuse_row_index(table)
        found = _by_position(schema, used, sides, table.names)
    if missing := [name for name in used if name not in found]:
        raise InputError(f"X has no column {listing(missing)}. Its columns are {listing(table.names)}")
    return found


def _refuse_row_index(table: Table | ArrayTable) -> None:
    """It would take the place of a feature."""
    if table.named and ROW_INDEX in table.choose(table.names[:1], asked=False)[1].values():
        raise InputError(f"the model finds its columns by position, and X begins with {ROW_INDEX}; remove it")


def _by_position(schema: Schema, used: list[str], sides: list[str], names: tuple[str, ...]) -> dict[str, str]:
    inputs = [name for name in schema.layout if name not in sides]
    orders = [order for order in (inputs, list(schema.layout), used) if len(order) == len(names)]
    if not orders:
        raise InputError(f"X has {len(names)} columns; the model reads {len(used)}: {listing(used)}")
    # Columns that never had names are known by their places, whatever order the features took them in.
    if schema.named and len(used) == len(names) and orders[0] != used:
        raise InputError(
            f"X has no names, and its columns could be {listing(orders[0])}, as in the training table, or "
            f"{listing(used)}, as in {option('features')}. Pass a DataFrame, or a file with a header"
        )
    return dict(zip(orders[0], names, strict=True))


def renamed(schema: Schema, table: Table | ArrayTable, found: dict[str, str]) -> Schema:
    """For reading the new table."""
    if table.names == schema.layout and not any(column.unit for column in schema.columns):
        return schema
    own = {column.name: found[schema.categories.get(column.name, column.name)] for column in schema.columns}
    names = {name: name if name in schema.categories else new for name, new in own.items()}
    return replace(
        schema,
        columns=tuple(
            _as_in(table, column, names[column.name], own[column.name]) for column in schema.columns
        ),
        categories={name: own[name] for name in schema.categories},
        idle_levels={names[name]: levels for name, levels in schema.idle_levels.items()},
    )


def _as_in(table: Table | ArrayTable, column: Column, name: str, source: str) -> Column:
    """New data may leave off a column's unit, but may not change it."""
    if column.unit and table.choose([source], asked=False)[0] == (Column(source),):
        if column.unit == "%" and table.paths:  # A sheet that shows 58.1% holds 0.581.
            raise InputError(
                f"column {source!r} was fitted in %, as written. In this file it has no %, so 58.1% could be "
                "58.1 or 0.581. Give a text file with the signs, or a DataFrame with numbers such as 58.1"
            )
        column = replace(column, unit="")
    return column if name == column.name else replace(column, name=name)
