"""Runs a scene from files to files."""
