"""Checks of the samples and of the installation."""
