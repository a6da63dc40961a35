import pkgutil
from pathlib import Path

import gradewell
from tests.promises.surface import MODULES, surface


def test_the_public_surface_is_the_recorded_one():
    """A line may be added, or gain an optional argument at its end. Nothing may be taken away."""
    recorded = Path(__file__).with_name("surface.txt").read_text("utf-8")
    assert surface() == recorded.splitlines()


def test_every_other_module_has_a_private_name():
    found = pkgutil.walk_packages(gradewell.__path__, "gradewell.")
    named = {each.name for each in found if "._" not in each.name}
    assert named == {*MODULES[1:], "gradewell.red_team"}  # which only says what to use instead
