"""Guessing a project's test command from its files, for `owp-bundle init`. Nothing is run."""

import json
import re
from pathlib import Path

# The first file that exists decides.
_BY_FILE = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "mvnw": "./mvnw test",
    "pom.xml": "mvn test",
    "build.gradle": "gradle test",
    "build.gradle.kts": "gradle test",
    "mix.exs": "mix test",
    "Package.swift": "swift test",
    ".rspec": "bundle exec rspec",
}
_NODE_BY_LOCK = {
    "pnpm-lock.yaml": "pnpm test",
    "yarn.lock": "yarn test",
    "bun.lock": "bun run test",
}
_PYTHON_BY_FILE = {
    "uv.lock": "uv run pytest",
    "poetry.lock": "poetry run pytest",
    ".venv/bin/pytest": ".venv/bin/pytest",
}
_PYTHON_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini")
_PYTHON_TESTS = ("test_*.py", "test*/test_*.py", "test*/*/test_*.py")


def find_test_command(top: Path) -> str | None:
    """Return the command that most probably runs the project's tests, or None if there is none."""
    if _has_npm_tests(top / "package.json"):
        return _first(top, _NODE_BY_LOCK) or "npm test"
    if command := _first(top, _BY_FILE):
        return command
    if (makefile := top / "Makefile").is_file():
        targets = re.findall(rb"(?m)^(test|check) *:(?!=)", makefile.read_bytes())
        if targets:
            return "make test" if b"test" in targets else "make check"
    if any(any(top.glob(pattern)) for pattern in (*_PYTHON_PROJECT, *_PYTHON_TESTS)):
        return _first(top, _PYTHON_BY_FILE) or "python3 -m pytest"
    return None


def _first(top: Path, commands: dict[str, str]) -> str | None:
    return next((command for name, command in commands.items() if (top / name).exists()), None)


def _has_npm_tests(package: Path) -> bool:
    try:
        script = json.loads(package.read_bytes())["scripts"]["test"]
    except OSError, ValueError, LookupError, TypeError:
        return False
    return isinstance(script, str) and "no test specified" not in script  # what `npm init` writes
