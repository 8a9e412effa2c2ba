"""The families of ops."""
