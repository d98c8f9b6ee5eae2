"""Choose how a convolution is rewritten, computed and split over tiles, from shapes alone."""
