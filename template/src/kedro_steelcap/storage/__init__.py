"""How each family of datasets is stored: locate, copy, delete."""
