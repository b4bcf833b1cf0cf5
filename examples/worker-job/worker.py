"""A worker that fixes spelling. It sees only its own folder, which is the current one."""

import json
from pathlib import Path

task = json.loads(Path("task.json").read_text())
source = task["context"][0]["path"]
text = Path(source).read_text()
Path("output/corrected.py").write_text(text.replace("Helo", "Hello"))
result = {
    "task": task["id"],
    "status": "succeeded",
    "summary": f"Corrected {text.count('Helo')} word(s).",
    "evidence": [{"path": "output/corrected.py"}],
    "used": {"tools": [], "reads": [source], "writes": ["output/corrected.py"]},
}
Path(task["result"]).write_text(json.dumps(result, indent=2))
