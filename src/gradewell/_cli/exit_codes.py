"""The exit codes of every command."""

import enum


class Exit(enum.IntEnum):
    DONE = 0
    GATE_FAILED = 1  # or an audit found the judge unfit
    BAD_INPUT = 2
    INCOMPLETE = 3  # the run was cut short, or an evaluator scored no row
