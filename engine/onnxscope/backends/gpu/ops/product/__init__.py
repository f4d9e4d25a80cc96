"""The tiled matrix product under MatMul, Gemm and the convolutions."""
