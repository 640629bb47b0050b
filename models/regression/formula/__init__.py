"""From the text of a formula and a table to matrices.

A formula is read once (`parser`, `expressions`) into a `tree`, and never goes back to text. Its
operators multiply out into terms (`expansion`), whose variables are computed (`evaluation`) with
the known `functions`, and coded as the columns of a matrix (`coding`, `encoding`).
"""
