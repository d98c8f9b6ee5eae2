"""One file for each class that draws itself, named after the class."""
