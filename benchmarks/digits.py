"""Correct digits on NIST's Statistical Reference Datasets."""

from batten import PolynomialRegression
from tests.linear.test_published import NIST, digits
from tests.support import all_coefficients, all_errors, reference

HEADER = ["Data set", "Worst coefficient", "The most that float64 data allow", "Worst standard error"]


def rows():
    for name in NIST:
        case = reference("nist/certified.json")[name]
        data = reference(f"nist/{case['file']}")
        model = PolynomialRegression(case["degree"], fit_intercept=case["intercept"]).fit(
            data[:, :-1], data[:, -1]
        )
        found = (
            digits(all_coefficients(model), case["coefficients"]),
            case["attainable_lre"]["float64_data"],
            digits(all_errors(model), case["coefficient_sd"]),
        )
        yield [name, *(f"{value:.1f}" for value in found)]
