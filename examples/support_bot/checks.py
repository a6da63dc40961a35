"""A custom evaluator is a function: it names the columns that it reads, and returns numbers."""


def length(*, response: str) -> dict[str, int]:
    """The length of the response, in words."""
    return {"words": len(response.split())}
