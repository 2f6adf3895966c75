import pytest


@pytest.fixture(scope="session")
def build_options(full: bool) -> list[str]:
    """The static, optimized binary takes twenty CPU-minutes to build."""
    return [] if full else ["--quick"]
