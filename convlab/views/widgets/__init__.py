"""One file for each `convlab.views.<name>`, holding a function of that name."""
