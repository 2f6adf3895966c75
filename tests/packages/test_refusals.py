"""What `packaging/build` cannot build is refused before anything is compiled."""

import pytest

from packages.building import build

pytestmark = [pytest.mark.klamm_only, pytest.mark.xdist_group("packages")]


@pytest.mark.parametrize(
    ("kind", "option", "cause"),
    [
        ("image", "--quick", "links to this machine's libraries"),
        ("image", "--platform=darwin-x64", "an image is for Linux"),
        ("wheel", "--platform=darwin-arm64", "Apple's SDK in SDKROOT"),
        ("npm", "--platform=windows-x64", "invalid choice"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, monkeypatch, kind, option, cause):
    monkeypatch.delenv("SDKROOT", raising=False)
    with pytest.raises(RuntimeError, match=cause):
        build(kind, tmp_path / "dist", option)
    assert not (tmp_path / "dist").exists()
