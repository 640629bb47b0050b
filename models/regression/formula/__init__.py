"""From the text of a formula and a table to design matrices.

`parser` turns the text into a `tree`, which is never parsed again. `expansion` multiplies it out
into terms, `evaluation` computes their variables with the known `functions`, and `encoding` turns
those into columns.
"""
