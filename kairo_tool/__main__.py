"""`python -m kairo_tool` is the `kairo` command."""

from kairo_tool.cli.main import main

main()
