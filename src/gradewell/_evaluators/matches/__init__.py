"""Checks that an answer passes or fails: against one right value, or a row's own assertions."""
