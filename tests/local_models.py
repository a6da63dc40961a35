import pytest

needs_local_models = pytest.mark.local
