"""A message names its remedy as a keyword in Python, and as a flag on the command line."""

import re

_WORDED = "solver|covariance|model|prefer|loss|shape|curve|cv|alpha|dates"
_FLAGS = {
    r"\bmax_degree\b": "--max-degree",
    r" \(--cv blocked\)": "",
    rf'\b({_WORDED})="([\w-]+)"': r"--\1 \2",
    r"\bset alpha\b": "set --alpha",
    r"\bLinearRegression\b": "--model linear",
}


def with_flags(text: str) -> str:
    for pattern, flag in _FLAGS.items():
        text = re.sub(pattern, flag, text)
    return text


def with_keywords(text: str) -> str:
    text = re.sub(r" \(--[a-z-]+( blocked)?\)", "", text).replace("--no-intercept", "intercept=False")
    text = re.sub(r"--(model|cv|covariance) (?!must|does|for|and|or|is)(\w+)", r'\1="\2"', text)
    return re.sub(r"(?<![\w'-])--([a-z][a-z-]*)", lambda found: found[1].replace("-", "_") + "=", text)
