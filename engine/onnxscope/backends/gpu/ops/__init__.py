"""The kernels: a family of operators in each module, with its GLSL beside it. The registry imports them all."""
