"""The pass suite. Each file is a script for the editor's process, where `kairo_tool.api` is not imported."""
