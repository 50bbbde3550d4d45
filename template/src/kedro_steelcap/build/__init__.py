"""Running only what changed, and saying how each dataset was made."""
