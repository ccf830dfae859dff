"""Kernels traced into loops, and compiled for the CPU."""
