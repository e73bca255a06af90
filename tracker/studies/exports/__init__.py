"""A result in other tools' formats. Corrections apply to all of them."""
