"""For tests of the real local models, which `make test-local` runs."""

import os

import pytest

needs_local_models = pytest.mark.skipif(
    not os.environ.get("GRADEWELL_TEST_LOCAL"), reason="run by `make test-local`"
)
