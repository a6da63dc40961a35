"""Evaluate generative AI applications, with any model and no cloud account.

The names in `__init__.pyi`, in `gradewell.simulator` and in `gradewell.testing` are the public
interface. Every other module is private.
"""

import lazy_loader

__version__ = "0.1.0"

# Each name is imported on first use, so that scoring one pair of texts loads no database driver.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ += ["__version__"]


def __getattr__(name: str) -> object:
    if name in ("AIAgentConverter", "SKAgentConverter"):  # of the Azure SDK
        raise ImportError(
            f"gradewell has no {name}, and needs none: give an evaluator the agent's messages "
            "as its `response`, or as a `conversation`."
        )
    return _load(name)
