"""The work that is measured.

A case has a function `<case>_<library>(scale)` for each library that can do it. That function
imports its library, builds seeded data and returns the timed work: a function without arguments
that evaluates what it computes, and returns a list of arrays for the equality check.
`for_libraries` makes these functions out of one. `benchmarks/catalog.py` gives each case its
row and its targets.
"""
