"""Check that a recipe's ACS lines can be downloaded, and that they keep their meaning in later vintages."""

from collections.abc import Callable, Mapping

from tractline.census.codes import get_table_kind
from tractline.census.labels import Labels, find_counterparts, is_same_measure
from tractline.census.network import KEY_HINT
from tractline.config.schema import PROJECT_FILE
from tractline.config.svi import REFERENCE_VINTAGE
from tractline.config.variables import Variable
from tractline.errors import TractlineError, format_examples


def list_recipe_codes(variables: Mapping[str, Variable], *, pulled: bool) -> dict[str, Variable]:
    """Return each code of a profile or subject table that a recipe reads, with the first variable that reads it.

    `pulled` selects the codes that are downloaded, or else those in the user's files.
    """
    codes: dict[str, Variable] = {}
    for variable in variables.values():
        if variable.generated and variable.generated.role in ("indicator", "rank") and variable.expression:
            for name in variable.expression.names:
                if get_table_kind(name) in ("profile", "subject") and (variables[name].origin == "pulled") == pulled:
                    codes.setdefault(name, variable)
    return codes


def validate_api_key(variables: Mapping[str, Variable], api_key: str | None) -> None:
    """Raise if a recipe in `variables` needs a table that only the API serves, and there is no `api_key`."""
    if not api_key and (codes := list_recipe_codes(variables, pulled=True)):
        generated = next(iter(codes.values())).generated
        assert generated
        raise TractlineError(
            f'{PROJECT_FILE}, composites.{generated.composite}: recipe = "svi" reads profile and subject tables, which '
            f"need a Census API key or your own files. {KEY_HINT} Or give the region files with the "
            f"columns {format_examples([f'{code}E' for code in codes])}."
        )


def validate_recipe_labels(
    codes: Mapping[str, Variable], vintage: int, get_labels: Callable[[str, int], Labels]
) -> list[str]:
    """Raise if one of `codes` has another meaning in `vintage` than in the recipe's reference vintage. Return notes."""
    if vintage <= REFERENCE_VINTAGE:
        return []
    unchecked = []
    for code, variable in codes.items():
        reference, current = get_labels(code, REFERENCE_VINTAGE), get_labels(code, vintage)
        if code not in reference or code not in current:
            unchecked.append(code)
        elif not is_same_measure(code, reference, current):
            counterparts = find_counterparts(code, reference[code], current)
            hint = f" The line is now {counterparts[0]}." if counterparts else ""
            raise TractlineError(
                f'{code} changes its meaning. In {REFERENCE_VINTAGE} it is "{reference[code]}", and in {vintage} '
                f'"{current[code]}".{hint} Define "{variable.name}" for {vintage} under [variables].'
            )
    if not unchecked:
        return []
    return [f"No labels show that these lines keep their meaning of {REFERENCE_VINTAGE}: {format_examples(unchecked)}."]
