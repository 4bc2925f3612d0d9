"""Tell the user what was left out of the data, and what the data cannot determine."""

from jaxreg.data.survey import Survey
from jaxreg.errors import listing, option
from jaxreg.results.fit import Fit


def about_data(fit: Fit) -> list[str]:
    return (left_out(fit.training.survey) if fit.training else []) + _undetermined(fit)


def left_out(survey: Survey) -> list[str]:
    notices = []
    if survey.rows_dropped:
        rows = ", ".join(f"{row + 1:,}" for row in survey.dropped_rows[:5])
        where = f" (row {rows}{', …' * (survey.rows_dropped > 5)})" if rows else ""
        notices.append(
            f"Left out {survey.rows_dropped:,} of {survey.rows_dropped + survey.whole.rows:,} rows, "
            f"for missing values in {listing(survey.missing_in)}{where}.{_about_na(survey)}"
        )
    for reason in dict.fromkeys(survey.columns_dropped.values()):
        names = [name for name, why in survey.columns_dropped.items() if why == reason]
        notices.append(f"Left out column{'s' * (len(names) > 1)} {listing(names)}: {reason}.")
    for name, levels in survey.design.features.schema.idle_levels.items():
        notices.append(f"No row that counts has {listing(levels)} in {name!r}, so predictions there are NaN.")
    return notices


def _about_na(survey: Survey) -> str:
    columns = survey.design.features.schema.columns
    is_in_text = any(column.levels and column.name in survey.missing_in for column in columns)
    return f" If NA is a level, pass {option('keep_na', 'NA')}." * (is_in_text and bool(survey.sources))


def _undetermined(fit: Fit) -> list[str]:
    notices = []
    if fit.constant_features and fit.weights is not None:
        notices.append(f"Nothing can be learnt from a constant column: {listing(fit.constant_features)}.")
    # Reading the dependent features takes work, so they come last.
    if not (fit.l1 or fit.l2) and fit.weights is not None and fit.dependent_features:
        notices.append(
            f"The rank is {fit.rank} of {len(fit.feature_names) + fit.intercept}: "
            f"{listing(fit.dependent_features)} are linearly dependent, so other weights would fit as well."
        )
    return notices
