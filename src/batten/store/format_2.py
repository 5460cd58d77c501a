"""Turn a document of format 2 into one of format 3, where one kind of model stands for any design under any loss.

This is frozen: it knows the two formats, and no model's class.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.errors import collect_warnings
from batten.linear.fit import raw_coefficients
from batten.store.archive import Arrays
from batten.store.codec import Encoder, decode
from batten.terms.scale import LOGIT

Node = dict[str, Any]

_OF_A_LOSS = ("loss_terms", "robust_terms", "family_terms", "minimax_terms", "quantile_terms", "robust_curve")
_INFINITY = {"type": "float", "value": "inf"}


def _dict(**items: Any) -> Node:
    return {"type": "dict", "value": items}


@dataclass
class Upgrade:
    """`added` holds the arrays that format 3 has besides the file's."""

    stored: Arrays
    added: dict[str, Array] = field(default_factory=dict)

    def arrays(self, member: str) -> Array:
        return self.added[member] if member in self.added else self.stored(member)

    def _read(self, node: Any) -> Any:
        return decode(node, self.arrays)

    def _array(self, values: Any) -> Node:
        self.added[name := f"added {len(self.added)}"] = np.asarray(values)
        return {"type": "array", "value": name}

    def _double(self, values: Array) -> Node:
        return {"type": "double", "hi": self._array(values), "lo": self._array(np.zeros(values.shape))}

    def _covariance(self, kind: str, whitener: Array, factors: Array | None = None) -> Node:
        roots = {
            "whitener": self._double(whitener),
            "factors": None if factors is None else self._array(factors),
        }
        return {
            "type": "covariance",
            "kind": kind,
            "exact": False,
            "greatest_leverage": _INFINITY,
            "null_probe": None,
        } | roots

    def _polynomial(self, schema: Node, basis: Node, theta: Node, **estimate: Any) -> Node:
        """The design and the estimate."""
        size = len(self._read(theta["hi"]))
        terms = [{"type": "lift_term", "schema": schema, "basis": basis}]
        estimate["covariance"] = estimate.get("covariance") or self._covariance("none", np.zeros((size, 0)))
        return {
            "type": "terms",
            "design": {"type": "design", "schema": schema, "terms": terms, "intercept": basis["intercept"]},
            "estimate": {
                "type": "estimate",
                "centre": self._array(np.zeros(size)),
                "theta": theta,
                "exact": True,
            }
            | estimate,
            "degree": basis["degree"],
        }

    def _least_squares(self, node: Node, result: Node) -> Node:
        fit, linear = node["fit"], node["kind"] == "linear"
        df, rss = max(fit["survey"]["n"] - fit["model_df"], 0.0), self._read(fit["rss"])
        model = self._polynomial(
            result["schema"],
            fit["basis"],
            fit["theta"],
            covariance=fit["covariance"],
            sigmas=self._array(np.sqrt(rss / df) if df > 1e-9 else np.full(len(rss), np.nan)),
            df=df,
            unidentified=self._array(np.isnan(self._read(fit["standard_errors"])[:, 0]) & (df > 0)),
            listed=[fit["coefficients"], fit["standard_errors"]],
        )
        heading = "Linear regression" if linear else f"Polynomial of degree {model['degree']}"
        model |= {key: fit[key] for key in ("survey", "alpha", "rss")}
        return model | {
            "kind": node["kind"],
            "size": fit["model_df"],
            "solver": fit["route"],
            "heading": heading,
        }

    def _logistic(self, classes: Node) -> Node:
        if (count := len(self._read(classes))) > 2:
            return {"loss": {"type": "multinomial_loss", "classes": count}}
        return {"loss": {"type": "binomial_loss"}, "scale": Encoder([])(LOGIT)}

    def _polynomial_classifier(self, node: Node, result: Node) -> Node:
        """Without its rows, a model keeps the ellipsoid around them in its survey."""
        separator, survey = node["separator"], node["survey"]
        with collect_warnings():
            raw = raw_coefficients(self._read(separator["basis"]), self._read(separator["theta"]))
        model = self._polynomial(
            result["schema"],
            separator["basis"],
            separator["theta"],
            sigmas=self._array(np.ones(raw.shape[1])),
            df=_INFINITY,
            unidentified=self._array(np.zeros(len(raw), bool)),
            listed=[self._array(raw), separator["standard_errors"] or self._array(raw * np.nan)],
        )
        if not len(self._read(survey["sample"])):
            outline = {
                "typical": survey["low"],
                "ellipsoid": node["remoteness"],
                "weight_law": None,
                "digits": None,
            }
            survey = survey | {"outline": {"type": "outline", "limits": []} | outline}
        model |= {key: node[key] for key in ("classes", "alpha", "solver", "confusion")}
        model |= self._logistic(node["classes"]) if node["solver"] == "logistic" else {}
        statistics = _dict(n=survey["n"], log_likelihood=separator["log_likelihood"])
        heading = f"Classifier of degree {model['degree']}"
        return model | {
            "kind": "classifier",
            "survey": survey,
            "size": len(raw),
            "heading": heading,
            "statistics": statistics,
        }

    def _term_classifier(self, node: Node) -> Node:
        theta, roots = self._read(node["theta"]), self._read(node["roots"])
        kind = "classical" if np.isinf(self._read(node["df"])) else "cluster"
        if not np.isfinite(roots).all():
            covariance = self._covariance("none", np.zeros((len(theta), 0)))
        else:
            covariance = self._covariance(
                kind, *((roots[0],) if len(roots) == 1 else (np.eye(len(theta)), roots))
            )
        estimate = {
            "type": "estimate",
            "centre": node["centre"],
            "theta": self._double(theta),
            "covariance": covariance,
            "sigmas": self._array(np.ones(theta.shape[1])),
            "df": node["df"],
            "unidentified": self._array(~roots.any(axis=(0, 2))),
        }
        model = {
            key: node[key] for key in ("design", "survey", "classes", "confusion", "size", "heading", "parts")
        }
        statistics = _dict(n=node["survey"]["n"], log_likelihood=node["log_likelihood"])
        return (
            model
            | self._logistic(node["classes"])
            | {"type": "terms", "kind": "classifier", "estimate": estimate, "statistics": statistics}
        )

    def _terms(self, node: Node) -> Node:
        tag, model = node["type"], {key: item for key, item in node.items() if key not in ("order", "noise")}
        term_df, rank = (
            self._read(node["term_df"]),
            self._read(node["estimate"]["covariance"]["whitener"]["hi"]).shape[1],
        )
        model["size"] = node["design"]["intercept"] + float(sum(term_df)) if len(term_df) else rank
        if tag in _OF_A_LOSS:
            added = {"loss": node["loss"]["type"].removesuffix("_loss")} | (
                {"kept_sigma": node["noise"]} if "noise" in node else {}
            )
            model |= {"degree": node["order"], "statistics": _dict(**node["statistics"]["value"] | added)}
        if tag == "minimax_terms":
            model["estimate"]["covariance"]["kind"] = "none"
        if tag == "log_link":
            model["loss"] = {"type": "log_link_loss"}
        return model | {"type": "curve" if tag.endswith("curve") else "terms"}

    def entry(self, node: Any, result: Node) -> Any:
        """`result` is the one that the node belongs to."""
        if isinstance(node, list):
            return [self.entry(item, result) for item in node]
        if not isinstance(node, dict) or node["type"] in ("expression", "float", "array"):
            return node
        if node["type"] == "dict":
            return _dict(**{key: self.entry(item, result) for key, item in node["value"].items()})
        result = node if node["type"] == "result" else result
        node = {key: self.entry(item, result) for key, item in node.items()}
        match node["type"]:
            case "estimate":
                sigmas, flags = self._array([self._read(node.pop("sigma"))]), node.pop("loose")
                return node | {"sigmas": sigmas, "unidentified": flags}
            case "robust_loss":
                return {"type": "robust_loss", "scale": node["scale"]}
            case "polynomial":
                return self._least_squares(node, result)
            case "polynomial_classifier":
                return self._polynomial_classifier(node, result)
            case "term_classifier":
                return self._term_classifier(node)
            case "two_classes":
                remarks = list(self._read(node["chance"]["remarks"]))[1:]  # the first is about a mean
                return node["chance"] | {
                    "kind": "classifier",
                    "classes": result["classes"],
                    "remarks": remarks,
                }
            case tag if tag in ("terms", "smooth", "log_link", "curve", *_OF_A_LOSS):
                return self._terms(node)
        return node


def upgraded(document: Node, arrays: Arrays) -> tuple[Node, Arrays]:
    upgrade = Upgrade(arrays)
    models = {level: upgrade.entry(node, {}) for level, node in document["models"].items()}
    return document | {"models": models}, upgrade.arrays
