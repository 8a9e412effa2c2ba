"""Edits LLVM IR through the C API of the toolchain's own libLLVM.

It runs in a child process, so that a fault in LLVM or in a pass ends only that, and so that this LLVM never
meets the simulator's. It imports only the standard library, which lets it start in a few milliseconds.
"""

START = "import sys; sys.path.append(sys.argv.pop(2)); from kairo_tool.tools.editor.run import main; main()"
"""For `python -c`. Its arguments are the library, the folder that holds this package, and perhaps "serve"."""
