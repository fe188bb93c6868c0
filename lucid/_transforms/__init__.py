"""`compile`, `export` and `vmap`: run a function once on stand-ins, then replay its kernels."""
