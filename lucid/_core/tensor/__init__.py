"""What a tensor is made of, its place on the tape, and its stand-in under a trace."""
