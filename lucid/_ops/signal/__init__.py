"""Window functions and the short-time Fourier transform."""
