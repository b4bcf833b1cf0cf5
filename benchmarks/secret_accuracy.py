"""False alarms and misses of the secret scan in folders of published source code.

Such code holds no live credential, so each flagged file counts as a false alarm. To count misses,
a random value is put in each place where Python code gives a string to a credential's name.
"""

import argparse
import ast
import random
import re
import string
from pathlib import Path

from owp_verify.credentials import find, mask

NAME = re.compile(r"(?:password|passwd|passphrase|secret|token|(?:api|secret|access)_?key)$", re.I)


def name_of(node):
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name
        case ast.Subscript(slice=key):
            return name_of(key)
    return ""


def named_values(tree):
    """Each name with its value: assignments, keyword arguments, defaults and dict entries."""
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                yield name_of(target), node.value
            case ast.keyword(arg=str(name)):
                yield name, node.value
            case ast.Dict():
                yield from zip(map(name_of, node.keys), node.values, strict=True)
            case ast.arguments():
                names = [argument.arg for argument in node.args]
                yield from zip(reversed(names), reversed(node.defaults), strict=False)


def planted(source, chance):
    """Yield the line and whether the scan masks the value, for each place in a Python file."""
    lines = source.splitlines(keepends=True)
    for name, node in named_values(ast.parse(source)):
        if NAME.search(name) and isinstance(getattr(node, "value", None), str | bytes):
            value = "".join(chance.choices(string.ascii_letters + string.digits, k=24)).encode()
            before = b"".join(lines[max(0, node.lineno - 4) : node.lineno - 1])
            before += lines[node.lineno - 1][: node.col_offset]
            after = lines[node.end_lineno - 1][node.end_col_offset :]
            yield node.lineno, value not in mask(b'%s"%s"%s' % (before, value, after))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    chance, files, flagged, places, missed = random.Random(0), 0, 0, 0, 0
    for folder in parser.parse_args().folders:
        for path in sorted(folder.rglob("*")):
            if not path.is_file() or path.suffix in (".pyc", ".so") or ".git" in path.parts:
                continue
            content = path.read_bytes()
            files, flagged = files + 1, flagged + any(find([content]))
            for line, is_masked in planted(content, chance) if path.suffix == ".py" else ():
                places, missed = places + 1, missed + (not is_masked)
                if not is_masked:
                    print(f"missed at {path}:{line}")
    print(f"Flagged {flagged} of {files} files. Missed {missed} of {places} planted values.")
