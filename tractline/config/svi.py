"""The variables of CDC/ATSDR's Social Vulnerability Index, by the formulas of each year's documentation."""

from typing import NamedTuple

from tractline.config.variables import GeneratedVariable
from tractline.expressions.syntax import quote_name

FIRST_VINTAGE = 2020
#: The latest vintage whose formulas are checked against CDC's ranks. Later ones compare their labels with its labels.
REFERENCE_VINTAGE = 2022
LABEL = "Social Vulnerability Index"
_POPULATION = "S0601_C01_001"
_LIMITED_ENGLISH_LINES = (7, 8, 12, 13, 17, 18, 22, 23, 29, 30, 34, 35, 39, 40, 44, 45)


class _Share(NamedTuple):
    """A percentage that CDC computes from counts. It is ranked as 0 where `whole` is 0."""

    part: str
    whole: str


#: A share, or an expression of published percentages.
type _Formula = _Share | str

#: By theme, its label and its indicators. An indicator has a label, and a formula for all vintages or for each range.
_THEMES: dict[str, tuple[str, dict[str, tuple[str, _Formula | dict[str, _Formula]]]]] = {
    "socioeconomic": (
        "Socioeconomic status",
        {
            "poverty": ("Below 150% of the poverty line", _Share("S1701_C01_040", "S1701_C01_001")),
            "unemployed": ("Unemployed", "DP03_0009P"),
            "cost_burden": (
                "Housing cost burden, with income under $75,000",
                _Share("S2503_C01_028 + S2503_C01_032 + S2503_C01_036 + S2503_C01_040", "S2503_C01_001"),
            ),
            "no_diploma": ("No high school diploma", "S0601_C01_033"),
            "uninsured": ("No health insurance", "S2701_C05_001"),
        },
    ),
    "household": (
        "Household characteristics",
        {
            "age_65": ("Aged 65 and over", "S0101_C02_030"),
            "age_17": (
                "Aged 17 and under",
                {"2020-2021": _Share("B09001_001", _POPULATION), "2022-": "DP05_0019P"},
            ),
            "disability": ("With a disability", "DP02_0072P"),
            "single_parent": (
                "Single-parent households",
                {"2020-2021": _Share("B11012_010 + B11012_015", "DP02_0001"), "2022-": "DP02_0007P + DP02_0011P"},
            ),
            "limited_english": (
                "Speaks English less than well",
                _Share(" + ".join(f"B16005_{line:03d}" for line in _LIMITED_ENGLISH_LINES), "B16005_001"),
            ),
        },
    ),
    "minority": (
        "Racial and ethnic minority status",
        {
            "people_of_color": (
                "Hispanic, or of a race other than White alone",
                {
                    "2020-2021": _Share(" + ".join(f"DP05_00{line}" for line in (71, *range(78, 84))), _POPULATION),
                    "2022": "100 - DP05_0079P",
                    # That line of DP05 moves in 2023 and again in 2024. It is computed from B03002, which is stable.
                    "2023-": "100 - percent(B03002_003, B03002_001)",
                },
            ),
        },
    ),
    "housing": (
        "Housing type and transportation",
        {
            "multi_unit": (
                "Housing in buildings of 10 or more units",
                {"2020-2021": _Share("DP04_0012 + DP04_0013", "DP04_0001"), "2022-": "DP04_0012P + DP04_0013P"},
            ),
            "mobile_homes": ("Mobile homes", "DP04_0014P"),
            "crowded": (
                "Households with more people than rooms",
                {"2020-2021": _Share("DP04_0078 + DP04_0079", "DP04_0002"), "2022-": "DP04_0078P + DP04_0079P"},
            ),
            "no_vehicle": ("Households with no vehicle", "DP04_0058P"),
            "group_quarters": ("In group quarters", _Share("B26001_001", _POPULATION)),
        },
    ),
}


def build_svi_variables(name: str) -> dict[str, GeneratedVariable]:
    """Return the variables of the composite `name`, in topological order. Each name starts with `name`."""
    variables: dict[str, GeneratedVariable] = {}

    def add_index(index: str, label: str, terms: list[str], inputs: list[str]) -> None:
        score = {f"{FIRST_VINTAGE}-": " + ".join(map(quote_name, terms))}
        variables[f"{index}_score"] = GeneratedVariable(name, "score", score, f"{label}: sum of percentile ranks")
        percentile = {f"{FIRST_VINTAGE}-": f"round(rank({quote_name(f'{index}_score')}), 4)"}
        variables[index] = GeneratedVariable(name, "percentile", percentile, label, tuple(inputs))

    all_inputs = []
    for theme, (theme_label, indicators) in _THEMES.items():
        inputs = [f"{name}_{key}" for key in indicators]
        for variable, (label, formulas) in zip(inputs, indicators.values(), strict=True):
            by_range = formulas if isinstance(formulas, dict) else {f"{FIRST_VINTAGE}-": formulas}
            percentages = {years: _format_percentage(formula) for years, formula in by_range.items()}
            ranks = {years: _format_rank(quote_name(variable), formula) for years, formula in by_range.items()}
            variables[variable] = GeneratedVariable(name, "indicator", percentages, label)
            variables[f"{variable}_rank"] = GeneratedVariable(name, "rank", ranks, f"{label}: percentile rank")
        add_index(f"{name}_{theme}", f"SVI: {theme_label}", [f"{variable}_rank" for variable in inputs], inputs)
        all_inputs += inputs
    add_index(name, LABEL, [f"{name}_{theme}_score" for theme in _THEMES], all_inputs)
    return variables


def _format_percentage(formula: _Formula) -> str:
    return f"percent({formula.part}, {formula.whole})" if isinstance(formula, _Share) else formula


def _format_rank(variable: str, formula: _Formula) -> str:
    """Return CDC's rank of `variable`: among populated tracts, from one decimal, and to four decimals."""
    if isinstance(formula, _Share):
        variable = f"coalesce({variable}, when({formula.whole} == 0, 0))"
    return f"round(rank(when({_POPULATION} > 0, round({variable}, 1))), 4)"
