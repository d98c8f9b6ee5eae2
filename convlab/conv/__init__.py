"""What a convolution is: parameters, geometry, number formats and the reference."""
