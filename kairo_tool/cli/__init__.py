"""The `kairo` command: one thin module a subcommand, imported only when that subcommand is used."""
