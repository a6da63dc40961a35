"""Agents' transcripts, in whatever format they were saved.

A module for each format turns its messages into `Message`s, `formats` picks the module, and a
`Transcript` is what those messages say and do, with each result on its call.
"""

from gradewell._data.transcripts.transcript import (
    Entry,
    Said,
    Transcript,
    calls_in,
    is_assistants,
    said_by,
    transcript_in,
)

__all__ = ["Entry", "Said", "Transcript", "calls_in", "is_assistants", "said_by", "transcript_in"]
