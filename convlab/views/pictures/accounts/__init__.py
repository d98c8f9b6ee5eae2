"""Where time and energy go."""
