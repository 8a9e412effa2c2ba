"""The built-in stages and ops. They import only `kairo_tool.api`, like any other plugin."""
