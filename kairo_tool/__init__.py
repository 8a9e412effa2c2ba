"""Kairo: an ahead-of-time compiler for streams, fields and tensors."""
