"""The implementation of `lucid.fft`."""
