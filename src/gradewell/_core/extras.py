"""The optional parts, and how to install them."""

# As in pyproject.toml. Naming the packages works however gradewell itself was installed.
REQUIREMENTS = {
    "local": ["torch>=2.7", "transformers>=4.56"],
    "postgres": ["psycopg[binary]>=3.2"],
    "ray": ["ray>=2.61"],
}


def missing_extra(purpose: str, extra: str) -> str:
    packages = " ".join(f'"{each}"' for each in REQUIREMENTS[extra])
    return f"{purpose} needs the extra gradewell[{extra}]. Add it with: pip install {packages}"
