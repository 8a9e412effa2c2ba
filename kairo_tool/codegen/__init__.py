"""What all kernels and targets share, from a program of primitives to loop nests and a plan.

Each layer imports only those after it: the planner; emitters; work and points; storage; fusion; timing; MLIR;
loop IR; the plan's language and the cost model.
"""
