"""Where a fit came from, and the command that makes it again."""

import csv
import io
import shlex
from collections.abc import Mapping
from typing import Any

_PYTHON_ONLY = {"class_weight", "fit_intercept"}


def _argument(value: Any) -> str:
    """A keyword's value as its flag takes it."""
    if isinstance(value, Mapping):
        ends = {name: item if isinstance(item, list) else [item] for name, item in value.items()}
        return ",".join(
            f"{name}={':'.join('' if e is None else str(e) for e in ends[name])}" for name in ends
        )
    if isinstance(value, list):
        csv.writer(line := io.StringIO(), lineterminator="").writerow(value)
        return line.getvalue()
    return str(value)


def shell_command(call: Mapping[str, Any]) -> str | None:
    """None unless the data were a file, and every keyword has a flag."""
    file, target, keywords = call["file"], call["target"], dict(call["keywords"])
    if (
        file is None
        or call["objects"]
        or keywords.keys() & _PYTHON_ONLY
        or isinstance(keywords.get("cv"), list)
    ):
        return None
    words = ["batten", "fit", ("./" if file.startswith("-") and file != "-" else "") + file]
    words += ["--target", target] if target else []
    for name, value in keywords.items():
        flag = f"--{name.replace('_', '-')}"
        words += ["--no-intercept"] if name == "intercept" else [flag, _argument(value) or "none"]
    return shlex.join(words)


def python_call(call: Mapping[str, Any]) -> str:
    keywords = dict(call["keywords"])
    target = call["target"] or keywords.pop("formula")
    arguments = ["data" if call["file"] in (None, "-") else repr(call["file"]), repr(target)]
    arguments += [f"{name}={value!r}" for name, value in keywords.items()]
    return f"batten.fit({', '.join([*arguments, *(f'{name}=...' for name in call['objects'])])})"


def commands(provenance: Mapping[str, Any]) -> dict[str, str]:
    """By language. An estimator's fit has none."""
    if not (call := provenance.get("call")):
        return {}
    shell = shell_command(call)
    return ({"a shell": shell} if shell else {}) | {"Python": python_call(call)}


def facts(provenance: Mapping[str, Any]) -> dict[str, str]:
    settings = {} if provenance.get("call") else provenance.get("settings") or {}
    found = {
        "Data": provenance.get("data"),
        "SHA-256": provenance.get("sha256"),
        "Fitted": provenance.get("time", "").replace("T", " ").replace("+00:00", " UTC"),
        "Software": provenance.get("version") and f"batten {provenance['version']}",
        "Settings": ", ".join(f"{name}={value!r}" for name, value in settings.items()),
    }
    return {name: value for name, value in found.items() if value}
