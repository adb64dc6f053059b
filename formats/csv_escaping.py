"""Escapes text for CSV so that a spreadsheet finds no formula in it, whichever delimiter its locale splits on.

Quoting is not enough. A reader that splits a comma-separated row on semicolons sees the quotes in the middle of a
cell, and ignores them. So a cell may start after any delimiter or line break inside a field.
"""

import polars as pl

_OTHER_DELIMITERS = r";\t|\r\n"
_FORMULA_PREFIXES = r"=+\-@\uFF1D\uFF0B\uFF0D\uFF20"  # with their full-width forms
# A reader may trim whitespace, control characters and quotes from the start of a cell.
_FORMULA_START = rf'((?:^|[{_OTHER_DELIMITERS}])[\s\p{{C}}"]*)([{_FORMULA_PREFIXES}])'


def encode_text_fields(frame: pl.DataFrame) -> pl.DataFrame:
    """Returns `frame` with its text columns escaped and quoted, for a writer that adds no quotes."""
    names = [name for name, dtype in frame.schema.items() if dtype == pl.String and _has_special_text(frame[name])]
    if not names:
        return frame
    # A row's first cell then ends inside a later field, whose text could complete a formula that starts with -5.
    has_other_delimiter = pl.any_horizontal(pl.col(names).str.contains(f"[{_OTHER_DELIMITERS}]")).fill_null(False)
    escaped = frame.with_columns(_escape_formulas(pl.col(name), has_other_delimiter) for name in names)
    return escaped.with_columns(_quote_field(pl.col(name)).alias(name) for name in names)


def _has_special_text(column: pl.Series) -> bool:
    """One search, so that a column of plain ids is not rewritten."""
    return bool(column.str.contains(rf'^(?:$|[\s\p{{C}}{_FORMULA_PREFIXES}])|[",{_OTHER_DELIMITERS}]').any())


def _escape_formulas(text: pl.Expr, escape_negative_integers: pl.Expr) -> pl.Expr:
    escaped = text.str.replace_all(_FORMULA_START, "${1}'${2}").str.replace(r"^[\t\r]", "'${0}")
    return pl.when(text.str.contains(r"^-[0-9]+$") & ~escape_negative_integers).then(text).otherwise(escaped)


def _quote_field(text: pl.Expr) -> pl.Expr:
    quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    return pl.when(text.str.contains(rf'^$|[",{_OTHER_DELIMITERS}]')).then(quoted).otherwise(text)
