"""Lints and type-checks the wrappers and the scripts that build the packages."""

from harness import install
from harness.process import run
from packages.building import PROGRAMS, ROOT

PACKAGING = ROOT / "packaging"
NPM = PACKAGING / "npm"


def main() -> None:
    settings = ["--no-cache", "--config", str(install.TESTS / "pyproject.toml"), "--target-version=py310"]
    run(["ruff", "check", *settings, "python"], cwd=PACKAGING)
    run(["ruff", "check", *settings[:-1], "--exclude=python"], cwd=PACKAGING)
    run(["ruff", "format", *settings, "--diff"], cwd=PACKAGING)
    cache = ["--cache-dir", str(install.CACHE / "mypy-packaging")]
    run(["mypy", "--strict", *cache, "packages.py", "oci.py", "python/klamm"], cwd=PACKAGING)

    linters = install.TESTS / "packages"
    modules = install.node_modules(linters, development=True)
    tools, scripts = modules / ".bin", sorted(NPM.glob("*.js"))
    eslint = ["--max-warnings=0", f"--config={linters / 'eslint.config.js'}", str(NPM), str(PROGRAMS)]
    run([tools / "eslint", *eslint], cwd=ROOT, env={"NODE_PATH": str(modules)})
    checks = ["--allowJs", "--checkJs", "--strict", "--target", "es2022", "--module", "node16"]
    run([tools / "tsc", "--noEmit", *checks, "--typeRoots", modules / "@types", "--types", "node", *scripts])
    run([tools / "prettier", "--check", "--print-width=120", NPM, *PROGRAMS.glob("*.mjs")])
    print("The packages: no findings")


if __name__ == "__main__":
    main()
