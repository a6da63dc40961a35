"""One way to read a run, be it in the store, in a result or in an exported file."""
