"""The `kairo` command: one thin module a subcommand.

Every subcommand's module is imported at each start. So each imports the compiler, NumPy and
other slow libraries inside its function, and a build with nothing to do stays quick.
"""
