#!/bin/sh
# Usage: sample-repo.sh FOLDER. Makes a git repository with one bug, and a check that finds it.
set -eu
mkdir "$1" "$1/src"
cd "$1"
cat > src/greeting.py <<'PYTHON'
def greeting(name):
    return f"Helo, {name}!"
PYTHON
cat > check.py <<'PYTHON'
from src.greeting import greeting

assert greeting("Ada") == "Hello, Ada!", greeting("Ada")
PYTHON
git init -q .
git add .
git -c user.name=example -c user.email=example@example.invalid -c commit.gpgsign=false \
    commit -q -m "Add the greeting"
