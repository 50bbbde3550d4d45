"""What is known about how stored data was made."""
