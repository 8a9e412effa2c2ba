"""Scenes in forms that run without Kairo."""
