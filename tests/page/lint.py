"""Lints and type-checks the web page, and checks its formatting."""

from pathlib import Path

from harness import install
from harness.process import run

HERE = Path(__file__).resolve().parent
PAGE = install.TESTS.parent / "src" / "inspect" / "page"


def main() -> None:
    modules = install.node_modules(HERE, development=True)
    tools, scripts = modules / ".bin", sorted(PAGE.glob("*.js"))
    eslint = ["--max-warnings=0", f"--config={HERE / 'eslint.config.js'}", "."]
    run([tools / "eslint", *eslint], cwd=PAGE, env={"NODE_PATH": str(modules)})
    checks = ["--allowJs", "--checkJs", "--strict", "--skipLibCheck"]
    run([tools / "tsc", "--noEmit", *checks, "--target", "es2024", *scripts])
    run([tools / "prettier", "--check", "--print-width=120", PAGE])
    print("The web page: no findings")


if __name__ == "__main__":
    main()
