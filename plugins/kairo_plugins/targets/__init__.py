"""What scenes are built for. Each target says how kernels are wrapped, compiled and launched."""
