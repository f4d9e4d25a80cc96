"""The kernels: a folder for each family of operators, with its GLSL. The registry imports them all."""
