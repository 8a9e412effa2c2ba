"""Prints loop IR in MLIR's standard dialects, and has MLIR's tools lower that."""
