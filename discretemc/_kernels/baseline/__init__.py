"""The kernels as compiled for any CPU."""
