"""Turn a document of format 1 into one of format 2. This is frozen: it knows the two formats, and no class."""

from typing import Any

from batten.store.archive import Arrays

_RENAMED: dict[str, tuple[str, dict[str, str]]] = {
    "schema": ("inputs", {}),
    "basis": ("basis", {"caps": "highest_powers"}),
    "global_fit": ("least_squares", {"raw": "coefficients", "raw_se": "standard_errors"}),
    "local_fit": ("local_rows", {"alone": "indicators"}),
    "separator": ("separator", {"raw_se": "standard_errors"}),
    "classifier_fit": ("polynomial_classifier", {}),
    "configured": ("configured", {}),
} | {
    tag: (tag, {})
    for tag in [
        "record",
        "contest",
        "grouped",
        "column",
        "double",
        "survey",
        "covariance",
        "window",
        "descent",
        "running",
        "distinct",
        "online",
        "assessment",
    ]
}


def _entry(node: Any) -> Any:
    match node:
        case {"record": str(tag), "fields": dict(fields)}:
            tag, keys = _RENAMED[tag]
            return {"type": tag} | {keys.get(key, key): _entry(item) for key, item in fields.items()}
        case {"tuple": list(items)}:
            return [_entry(item) for item in items]
        case {"list": list(items)} | {"objects": {"list": list(items)}}:
            return {"type": next(iter(node)), "value": [_entry(item) for item in items]}
        case {"dict": dict(items)}:
            return {"type": "dict", "value": {key: _entry(item) for key, item in items.items()}}
        case {"float": str(value)} | {"array": str(value)}:
            return {"type": next(iter(node)), "value": value}
        case dict() | list():
            raise ValueError("an unknown entry")
    return node


def _configured(node: Any) -> Any:
    """Solvers and splitters were stored like estimators, with an empty `record`."""
    is_object = isinstance(node, dict) and node["type"] == "configured"
    return {key: item for key, item in node.items() if key != "record"} if is_object else node


def _model(estimator: str, record: dict[str, Any]) -> dict[str, Any]:
    fit = record["fit"]
    if fit["type"] == "least_squares":
        return {
            "type": "polynomial",
            "kind": "linear" if estimator == "LinearRegression" else "polynomial",
            "fit": fit,
        }
    if fit["type"] == "local_rows":
        return {"type": "local", "fit": fit, "searched": record["ladder"] is not None}
    return fit | {"classes": record["classes"]}


def _candidates(contest: dict[str, Any], arrays: Arrays) -> list[dict[str, Any]]:
    """Format 1 held no sizes."""
    keys, unknown = ("description", "error", "standard_error", "chosen"), {"type": "float", "value": "nan"}
    rows = arrays(contest["rivals"]["value"])[["model", "cv_error", "cv_se", "chosen"]].tolist()
    return [{"type": "candidate", "size": unknown, **dict(zip(keys, row, strict=True))} for row in rows]


def _saved(configured: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    record, name = configured["record"], configured["name"]
    result = {
        key: record[key] for key in ("schema", "targets", "flat", "classes", "ladder", "descent", "running")
    }
    result |= {"type": "result", "model": _model(name, record), "warnings": record["notes"]}
    result["error"] = record.get("assessment")
    if contest := record.get("contest"):
        result |= {"candidates": _candidates(contest, arrays), "ladder_of_degrees": contest["degrees"]}
    settings = {key: _configured(item) for key, item in configured["settings"]["value"].items()}
    return {
        "type": "saved",
        "estimator": name,
        "settings": {"type": "dict", "value": settings},
        "result": result,
    }


def upgraded(document: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    top = _entry(document["model"])
    if top["type"] != "grouped":
        return {"by": None, "models": {"": _saved(top, arrays)}}
    return {
        "by": top["by"],
        "models": {level: _saved(item, arrays) for level, item in top["models"]["value"].items()},
    }
