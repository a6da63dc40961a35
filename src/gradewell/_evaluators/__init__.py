"""Everything that scores a row."""
