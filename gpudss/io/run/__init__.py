"""A run's folder: written whole, and read back."""
