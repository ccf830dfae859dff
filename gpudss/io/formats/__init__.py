"""What a count file is, and how its lines become columns of values."""
