"""Compose's and Helm's own output, reduced to what each of tidegate's containers is given."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from ruamel.yaml import YAML

from devstack.binaries import Program, find
from tests.integration.deploy.dockerfile import DEPLOY, IMAGE_ENV

CHART = DEPLOY / "helm"
HELM = Program("helm", "kubernetes-helm", ">=4,<5")
COMPOSE = Program("docker-compose", "docker-compose", ">=5,<6")

MINIMAL = {
    "config": {
        "datahub": {"url": "http://datahub.example.com"},
        "temporal": {"address": "temporal.example.com:7233"},
        "store": {"url": "postgresql://tidegate@postgres.example.com/tidegate"},
    }
}


@dataclass
class Container:
    args: list
    env: dict
    files: dict
    """The text at each path in the container."""
    writable: list
    probes: set
    """Ports and paths."""
    grace_seconds: int

    @property
    def config(self):
        return self.files[self.env["TIDEGATE_CONFIG"]]


def read_yaml(text):
    return [each for each in YAML(typ="safe").load_all(text) if each]


def helm(*arguments, values=()):
    """`values` are laid over one another: files, and at most one dict."""
    files = [f"--values={'-' if isinstance(each, dict) else each}" for each in values]
    given = next((each for each in values if isinstance(each, dict)), {})
    command = [find(HELM), *arguments, CHART, *files]
    return subprocess.run(command, input=json.dumps(given), capture_output=True, text=True)


def render_chart(*values, release="tidegate"):
    """Each object, by its kind and name."""
    done = helm("template", release, "--namespace", "data", values=values)
    assert done.returncode == 0, done.stderr
    objects = read_yaml(done.stdout)
    by_name = {(each["kind"], each["metadata"]["name"]): each for each in objects}
    assert len(by_name) == len(objects)
    return by_name


@cache
def example_chart():
    return render_chart(CHART / "example-values.yaml")


def of_kind(objects, kind):
    return [each for each in objects.values() if each["kind"] == kind]


def chart_containers(objects, secret=lambda key: f"the-{key}"):
    pods = [each["spec"]["template"]["spec"] for each in of_kind(objects, "Deployment")]
    return {pod["containers"][0]["name"]: _from_pod(pod, objects, secret) for pod in pods}


def _from_pod(pod, objects, secret):
    (container,) = pod["containers"]
    env = {
        each["name"]: each.get("value") or secret(each["valueFrom"]["secretKeyRef"]["key"])
        for each in container.get("env", [])
    }
    volumes, files = {each["name"]: each for each in pod["volumes"]}, {}
    for mount in container["volumeMounts"]:
        assert "subPath" not in mount, "Kubernetes never refreshes such a file"
        volume, folder = volumes[mount["name"]], mount["mountPath"]
        if "configMap" in volume:
            data = objects["ConfigMap", volume["configMap"]["name"]]["data"]
            files |= {f"{folder}/{name}": text for name, text in data.items()}
        for source in volume.get("projected", {}).get("sources", []):
            for item in source["secret"]["items"]:
                files[f"{folder}/{item['path']}"] = secret(item["key"])
    ports = {each["name"]: each["containerPort"] for each in container.get("ports", [])}
    gets = [value["httpGet"] for key, value in container.items() if key.endswith("Probe")]
    return Container(
        container["args"],
        IMAGE_ENV | env,
        files,
        [each["mountPath"] for each in container["volumeMounts"] if not each.get("readOnly")],
        {(ports[get["port"]], get["path"]) for get in gets},
        pod["terminationGracePeriodSeconds"],
    )


def prepare_compose(folder):
    """A copy of deploy/compose after prepare.sh, without what a developer keeps in theirs."""
    private = (DEPLOY / "compose/.gitignore").read_text().replace("/", "").split()
    shutil.copytree(DEPLOY / "compose", folder, ignore=shutil.ignore_patterns(*private))
    subprocess.run([folder / "prepare.sh"], check=True, capture_output=True)
    return folder


def render_compose(folder, *options, **variables):
    command = [find(COMPOSE), *options, "config", "--format", "json"]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **variables}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def compose_containers(project):
    services = project["services"]
    ours = [name for name in services if services[name]["image"] == services["worker"]["image"]]
    return {name: _from_service(services[name], project) for name in ours}


def _from_service(service, project):
    mounted = {
        each["target"]: project["secrets"][each["source"]]["file"] for each in service["secrets"]
    }
    mounted |= {each["target"]: each["source"] for each in service["volumes"] if "source" in each}
    files = {}
    for target, source in mounted.items():
        if Path(source).is_dir():
            files |= {f"{target}/{each.name}": each.read_text() for each in Path(source).iterdir()}
        else:
            files[target] = Path(source).read_text()
    writable = [each["target"] for each in service["volumes"] if not each.get("read_only")]
    urls = map(urlsplit, service.get("healthcheck", {}).get("test", [])[-1:])
    grace = re.findall(r"(\d+)([ms])", service.get("stop_grace_period", "10s"))
    return Container(
        service["command"],
        IMAGE_ENV | service["environment"],
        files,
        writable + [each.partition(":")[0] for each in service["tmpfs"]],
        {(url.port, url.path) for url in urls},
        sum(int(count) * {"m": 60, "s": 1}[unit] for count, unit in grace),
    )
