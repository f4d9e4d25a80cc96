"""Matrix products, convolutions and determinants. Most run on the tiled product in `product`."""
