"""Namespaces, devices, transfers and fusion. The only package that imports llvmlite or CuPy."""
