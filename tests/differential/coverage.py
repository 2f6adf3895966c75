"""Ties each written case to the versions of the API that it is about."""

import pytest

from differential import page

COVERED: set[tuple[str, int]] = set()


def every_version(api: str, since: int = 0, until: int | None = None) -> pytest.MarkDecorator:
    """Runs a case once for each served version."""
    return _versions(api, since, until, quick=slice(None))


def newest_version_first(api: str, since: int = 0, until: int | None = None) -> pytest.MarkDecorator:
    """As `every_version`, but the quick tier runs only the newest."""
    return _versions(api, since, until, quick=slice(-1, None))


def _versions(api: str, since: int, until: int | None, quick: slice) -> pytest.MarkDecorator:
    versions = [it for it in page.served()[api][1] if since <= it and (until is None or it <= until)]
    assert versions, f"no version of {api} is served in that range"
    COVERED.update((api, version) for version in versions[quick])
    parameters = []
    for version in versions:
        marks = [pytest.mark.sends(api, version), *([] if version in versions[quick] else [pytest.mark.full])]
        parameters.append(pytest.param(version, id=f"v{version}", marks=marks))
    return pytest.mark.parametrize("version", parameters)
