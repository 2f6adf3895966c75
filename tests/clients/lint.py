"""Lints the client programs that are not in Python or shell."""

from clients import catalog
from harness import install
from harness.process import run


def main() -> None:
    # Java is always compiled with -Xlint and -Werror.
    for client in catalog.CLIENTS.values():
        client.command()
    catalog.streams()
    catalog.share_client()

    for module in install.TESTS.glob("*/programs/*go"):
        difference = run(["gofmt", "-d", "."], cwd=module)
        assert not difference, difference
        run(["go", "vet", "."], cwd=module)

    node = catalog.PROGRAMS / "node"
    modules = install.node_modules(node, development=True)
    run([modules / ".bin" / "eslint", "--max-warnings=0", "."], cwd=node, env={"NODE_PATH": str(modules)})
    print("Java, Go and JavaScript: no findings")


if __name__ == "__main__":
    main()
