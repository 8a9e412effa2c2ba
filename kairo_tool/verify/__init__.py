"""Holds a build against the reference, and measures it: `kairo test` and `kairo profile`."""
