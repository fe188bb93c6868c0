"""Finding out which Python state a traced function depends on, and whether it changes any.

`observer` follows the function's bytecode as it runs, and tells `reach` each name that it looks
up. `reach` does the same look-up through a `Watch`, which keeps what was found before the function
can change it. `hazards` knows the objects whose state cannot be seen in that way.
`conditions` repeats the look-ups before each later call.
"""
