"""Functions of MLX arrays that several ops share. None of them sees a tensor."""
