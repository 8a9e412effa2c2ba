"""Runs the stages of a build: their order, the cache, the scheduler and the bundle."""
