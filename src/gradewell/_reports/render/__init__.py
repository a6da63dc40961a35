"""A run or a comparison as a file: HTML, Markdown, JUnit, JSON or CSV."""
