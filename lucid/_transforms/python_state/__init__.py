"""Finding out which Python state a traced function depends on, and whether it changes any.

`observer` runs the function. `frames` follows its bytecode, and `library` answers for Lucid's own
code; both tell `reach` each look-up that is to come. `reach` does the same look-up through a
`Watch`, which keeps what was found before the function can change it. `hazards` knows the objects
whose state cannot be seen in that way. `conditions` repeats the look-ups before each later call.
"""
