"""The formats of count files, and the path from their text to rows."""
