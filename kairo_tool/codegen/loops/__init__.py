"""The loop IR that kernels are written in.

A kernel is statements over values. A value is a `Node` that stands for one machine value: a scalar, or with
the space `(lanes,)`, a vector. It is made of the map primitives and of `instructions`, and is computed when
the statement that uses it runs.
"""
