"""The applications under test."""
