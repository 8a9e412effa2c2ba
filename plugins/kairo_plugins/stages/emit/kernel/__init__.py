"""The code at one point of a kernel."""
