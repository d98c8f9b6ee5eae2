"""Run a plan tile by tile, and count what every tile does."""
