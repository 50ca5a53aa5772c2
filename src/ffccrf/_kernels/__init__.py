"""The kernels that users describe: their checks, and the points that they make of columns."""
