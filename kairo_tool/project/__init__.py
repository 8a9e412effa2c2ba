"""A project's folder, its `toolchain.toml` and its sources."""
