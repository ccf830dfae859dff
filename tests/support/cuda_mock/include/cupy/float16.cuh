// Hides CuPy's half-precision type, which needs CUDA's headers and which gpudss does not use.
