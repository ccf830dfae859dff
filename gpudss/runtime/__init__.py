"""Chunks, halos, threads and Dask."""
