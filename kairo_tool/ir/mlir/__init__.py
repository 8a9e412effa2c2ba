"""Scenes as MLIR text. This is the only package that imports xDSL."""
