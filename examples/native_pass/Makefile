# `make` compiles the pass, and shows the IR after it. `kairo llvm-flags` fetches LLVM's headers the first time.
.PHONY: show clean
show: reciprocals.so
	+kairo build --extra-pass reciprocals --print-after reciprocals

reciprocals.so: reciprocals.cpp
	$(CXX) $(shell kairo llvm-flags) $< -o $@

clean:
	$(RM) -r build reciprocals.so
