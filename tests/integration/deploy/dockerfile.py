"""What deploy/Dockerfile says, stage by stage."""

import json
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parents[3]
DEPLOY = ROOT / "deploy"
BASE_PATH = "/usr/local/bin:/usr/bin:/bin"


@dataclass
class Stage:
    name: str
    instructions: list = field(default_factory=list)

    def all(self, keyword):
        return [rest for word, rest in self.instructions if word == keyword]

    def one(self, keyword):
        (rest,) = self.all(keyword)
        return json.loads(rest) if rest.startswith("[") else rest

    def assignments(self, keyword):
        words = shlex.split(" ".join(self.all(keyword)).replace("$PATH", BASE_PATH))
        return dict(word.split("=", 1) for word in words)


def _stages():
    text = re.sub(r"(?m)^#.*\n", "", (DEPLOY / "Dockerfile").read_text()).replace("\\\n", "")
    stages = [Stage("")]
    for line in filter(None, text.splitlines()):
        keyword, rest = line.split(maxsplit=1)
        if keyword == "FROM":
            stages.append(Stage(rest.partition(" AS ")[2]))
        else:
            stages[-1].instructions.append((keyword, rest))
    return stages[1:]


*BUILDERS, IMAGE = _stages()
IMAGE_ENV = IMAGE.assignments("ENV")


def build_context():
    """The top-level names that .dockerignore lets through."""
    patterns = re.findall(r"(?m)^[^#\n].*", (ROOT / ".dockerignore").read_text())
    assert patterns[0] == "*"
    return [pattern[1:] for pattern in patterns if pattern.startswith("!")]
