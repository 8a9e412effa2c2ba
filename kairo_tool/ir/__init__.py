"""The two levels of IR: scenes made of ops, and the primitives that ops expand into."""
