"""Native code for the simulator, made with llvmlite."""
