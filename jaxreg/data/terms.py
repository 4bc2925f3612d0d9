"""Feature terms such as `size^2` and `sqrt(age)*depth`. They are parsed as data, never evaluated."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, combinations, combinations_with_replacement, product
from typing import NamedTuple

from jaxreg.data.tables import Column
from jaxreg.errors import InputError, option

MAX_TERMS = 10_000
MAX_POWER = 100
FUNCTIONS = ("", "sqrt", "log", "power", "level")

_CALL = re.compile(r"(sqrt|log)\s*\((.+)\)", re.DOTALL)
_POWER = re.compile(r"(.+?)\s*(?:\^|\*\*)\s*\(?(-?(?:\d+\.?\d*|\.\d+))\)?", re.DOTALL)


class Factor(NamedTuple):
    """One function of one column. `argument` is a power's exponent, or the index of a text level."""

    column: str
    function: str = ""
    argument: float = 0


# A product of factors. A whole power repeats its factor.
Term = tuple[Factor, ...]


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
            raise InputError(
                f"{option('features')}: the power in {text!r} must not be 0, or beyond ±{MAX_POWER}"
            )
        if exponent > 0 and exponent.is_integer():
            return (factor,) * int(exponent)
        return None if factor.function else (Factor(factor.column, "power", exponent),)

    @cache
    def product_of(text: str) -> Term | None:
        if whole := power(text.strip()):
            return whole
        # A name may hold a star itself, so try each one as the sign.
        for star in re.finditer(r"\*", text):
            if (head := power(text[: star.start()].strip())) and (tail := product_of(text[star.end() :])):
                return head + tail
        return None

    return product_of(text) if text.count("*") <= MAX_POWER else None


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
    for column, function, _ in texts:
        if function:
            raise InputError(f"{option('features')}: {column!r} holds text, so it has no {function}")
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
    if factor.function == "level":
        return f"{factor.column}={column.levels[int(factor.argument)]}"
    if factor.function == "power":
        return f"{factor.column}^{factor.argument:g}"
    return f"{factor.function}({factor.column})" if factor.function else factor.column


def term_name(term: Term, columns: dict[str, Column]) -> str:
    if len(term) == 1:
        return factor_name(term[0], columns[term[0].column])
    return "*".join(
        factor_name(factor, columns[factor.column]) + (f"^{power}" if power > 1 else "")
        for factor, power in Counter(term).items()
    )
