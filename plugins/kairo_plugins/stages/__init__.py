"""The stages from a source to a module."""
