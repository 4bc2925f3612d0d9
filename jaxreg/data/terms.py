"""Feature terms such as `size^2` and `sqrt(age)*depth`. They are parsed as data, never evaluated."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain, combinations, combinations_with_replacement, product
from typing import TYPE_CHECKING, NamedTuple

from jaxreg.data.tables import Column
from jaxreg.errors import InputError, option

if TYPE_CHECKING:
    from jaxreg.core.arrays import Array

MAX_TERMS = 10_000
MAX_POWER = 100
EXAMPLES = "a^2, sqrt(a), log(a), log1p(a), a*b, a/b or category(a)"

_CALL = re.compile(r"(sqrt|log|log1p|category)\s*\((.+)\)", re.DOTALL)
_POWER = re.compile(r"(.+?)\s*(?:\^|\*\*)\s*\(?(-?(?:\d+\.?\d*|\.\d+))\)?", re.DOTALL)


class Factor(NamedTuple):
    """One function of one column. `argument` is a power's exponent, or the index of a text level."""

    column: str
    function: str = ""
    argument: float = 0
    divides: bool = False  # Its value is then the reciprocal of the function's.

    def of(self, column: Array) -> Array:
        if self.divides:
            return 1 / self._replace(divides=False).of(column)
        if self.function == "level":
            return (column == self.argument) + 0 * column  # keeps a missing value missing
        if self.function == "power":
            return column**self.argument
        return getattr(column.__array_namespace__(), self.function)(column) if self.function else column


# A product of factors. A whole power repeats its factor.
Term = tuple[Factor, ...]


@lru_cache(maxsize=4)
def plain_terms(names: tuple[str, ...]) -> tuple[Term, ...]:
    """Each column as it is. For thousands, making these anew would take a fifth of a fit."""
    return tuple([(Factor(name),) for name in names])


def parse_term(text: str, find: Callable[[str], str | None]) -> Term | None:
    """Read `text` against the columns that `find` knows. A column's name wins over any other reading."""

    def single(text: str) -> Factor | None:
        if (name := find(text)) is not None:
            return Factor(name)
        call = _CALL.fullmatch(text)
        name = find(call[2].strip()) if call else None
        return Factor(name, call[1]) if call and name is not None else None

    def power(text: str) -> Term | None:
        if factor := single(text):
            return (factor,)
        match = _POWER.fullmatch(text)
        if not match or not (factor := single(match[1])):
            return None
        exponent = float(match[2])
        if not 0 < abs(exponent) <= MAX_POWER:
            raise InputError(f"the power in {text!r} must not be 0, or beyond ±{MAX_POWER}")
        if exponent > 0 and exponent.is_integer():
            return (factor,) * int(exponent)
        return None if factor.function else (Factor(factor.column, "power", exponent),)

    @cache
    def product_of(text: str, divides: bool) -> Term | None:
        """`divides` is for its first power: a/b*c is a times c over b."""
        # A name may hold a sign itself, so try the whole, and then each sign in turn as the first.
        for end in (len(text), *(sign.start() for sign in re.finditer("[*/]", text))):
            if head := power(text[:end].strip()):
                tail = product_of(text[end + 1 :], text[end] == "/") if end < len(text) else ()
                if tail is not None:
                    return (*(factor._replace(divides=divides) for factor in head), *tail)
        return None

    if text.count("*") + text.count("/") > MAX_POWER:
        return None
    one, slash, divisor = text.partition("/")
    return product_of(text, False) or (product_of(divisor, True) if slash and one.strip() == "1" else None)


def expand_terms(
    terms: Sequence[Term], columns: Sequence[Column], degree: int, intercept: bool
) -> tuple[Term, ...]:
    """Give text columns a term for each level that is needed, and add products in scikit-learn's order."""
    levels = {column.name: len(column.levels) for column in columns if column.kind == "category"}
    if not levels and degree == 1:
        return tuple(terms)
    numeric = [term for term in terms if not any(factor.column in levels for factor in term)]
    count = math.comb(len(numeric) + degree, degree) - 1
    count += sum(_most_columns(term, levels) for term in set(terms) - set(numeric))
    if count > max(MAX_TERMS, len(terms)):
        raise InputError(
            f"{option('degree', degree)} on these {len(terms):,} features makes {count:,} columns; the limit "
            f"is {MAX_TERMS:,}. Lower the degree, or name fewer features"
        )
    higher = [
        sum(group, ())
        for size in range(2, degree + 1)
        for group in combinations_with_replacement(numeric, size)
    ]
    spanned = {tuple(sorted(term)) for term in (*numeric, *higher, *[()] * intercept)}
    coded = {term: [term] for term in numeric}
    for term in sorted(terms, key=lambda term: len(_text_factors(term, levels))):
        if term not in coded:
            coded[term] = list(_one_hot(term, levels, spanned))
    return distinct(chain(*(coded[term] for term in terms), higher))


def _text_factors(term: Term, levels: Mapping[str, int]) -> list[Factor]:
    return [factor for factor in dict.fromkeys(term) if factor.column in levels]


def _most_columns(term: Term, levels: Mapping[str, int]) -> int:
    return math.prod(levels[factor.column] for factor in _text_factors(term, levels))


def _one_hot(term: Term, levels: Mapping[str, int], spanned: set[Term]) -> Iterator[Term]:
    """The columns that a term with text factors adds to the parts in `spanned`, which it updates."""
    texts = _text_factors(term, levels)
    for column, function, _, divides in texts:
        if function or divides:
            lacks = function or "reciprocal"
            raise InputError(f"{option('features')}: {column!r} holds text, so it has no {lacks}")
    # The square of a level's indicator is the indicator.
    factors = [factor for at, factor in enumerate(term) if factor not in texts or factor not in term[:at]]
    for part in _new_parts([factor for factor in term if factor not in texts], texts, spanned):
        choices = {factor: [factor] for factor in factors if factor not in texts}
        for text, first in part.items():
            choices[text] = [Factor(text.column, "level", at) for at in range(first, levels[text.column])]
        yield from product(*(choices[factor] for factor in factors if factor in choices))


def _new_parts(numbers: list[Factor], texts: list[Factor], spanned: set[Term]) -> list[dict[Factor, int]]:
    """Each part of a term that is not yet spanned: for each of its text factors, the first level to keep.

    With all its levels, a text factor spans two parts: its levels but the first, and the term without it.
    So x*a spans x and x*a, and a*b spans 1, a, b and a*b.
    """
    parts = []
    for subset in chain.from_iterable(combinations(texts, size) for size in range(len(texts) + 1)):
        if (part := tuple(sorted([*numbers, *subset]))) not in spanned:
            spanned.add(part)
            parts.append(dict.fromkeys(subset, 1))
    # A part that is new both with and without a factor is simpler as one, with all that factor's levels.
    for factor in texts:
        for without in [part for part in parts if factor not in part]:
            if (both := without | {factor: 1}) in parts:
                parts[parts.index(both)][factor] = 0
                parts.remove(without)
    return parts


def distinct(terms: Iterable[Term]) -> tuple[Term, ...]:
    """The first spelling of each product."""
    spellings: dict[Term, Term] = {}
    for term in terms:
        spellings.setdefault(tuple(sorted(term)), term)
    return tuple(spellings.values())


def factor_name(factor: Factor, column: Column) -> str:
    if factor.divides:
        return f"1/{factor_name(factor._replace(divides=False), column)}"
    if factor.function == "level":
        return f"{column.name}={column.levels[int(factor.argument)]}"
    if factor.function == "power":
        return f"{column.name}^{factor.argument:g}"
    return f"{factor.function}({column.name})" if factor.function else column.name


def term_name(term: Term, columns: Mapping[str, Column]) -> str:
    if len(term) == 1:
        return factor_name(term[0], columns[term[0].column])
    name = "1" * term[0].divides
    for factor, power in Counter(term).items():
        sign = "/" if factor.divides else "*" * bool(name)
        base = factor_name(factor._replace(divides=False), columns[factor.column])
        name += sign + base + (f"^{power}" if power > 1 else "")
    return name
