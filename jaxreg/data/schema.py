"""What a model reads: all it takes to find the same columns in another table."""

from dataclasses import dataclass, field, replace

from jaxreg.data.tables import Column
from jaxreg.errors import option


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    target: str  # a column's name, or a term
    weight: str | None
    layout: tuple[str, ...]  # every column of the table, in order
    named: bool
    na_values: tuple[str, ...]  # kept so that `predict` does not take a mark such as -200 for a value
    cluster: str | None = None
    set_aside: tuple[str, ...] = ()  # the columns that only the target or the clusters read
    categories: dict[str, str] = field(default_factory=dict, hash=False)  # "category(a)" -> "a"
    # Those that were only in rows left out. They are known, but have no feature.
    idle_levels: dict[str, list[str]] = field(default_factory=dict, hash=False)

    @property
    def inputs(self) -> list[str]:
        """The names of all that a row may lack."""
        sides = [self.target, self.weight or option("sample_weight"), self.cluster or option("cluster")]
        return [*(source.name for source in self.sources), *sides]

    @property
    def is_as_read(self) -> bool:
        return not (self.categories or self.idle_levels)

    @property
    def sources(self) -> tuple[Column, ...]:
        """The table's own column behind each of `columns`."""
        return self.columns if self.is_as_read else tuple(map(self.source_of, self.columns))

    def source_of(self, column: Column) -> Column:
        if column.name in self.categories:
            return Column(self.categories[column.name], unit=column.unit)
        return self.with_idle_levels(column)

    def with_idle_levels(self, column: Column) -> Column:
        idle = self.idle_levels.get(column.name)
        return replace(column, levels=(*column.levels, *idle)) if idle else column
