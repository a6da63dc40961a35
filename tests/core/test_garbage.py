import gc

from gradewell._core.garbage import rarer_collections


def test_overlapping_runs_leave_the_collector_as_they_found_it():
    before = gc.get_threshold()
    first, second = rarer_collections(), rarer_collections()
    first.__enter__()
    second.__enter__()
    assert gc.get_threshold()[0] > before[0]
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert gc.get_threshold() == before
