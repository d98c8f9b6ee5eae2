"""Help a lecturer to write a chapter. `starting` copies `template/`, and `trying` tests checks."""
