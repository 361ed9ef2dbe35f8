"""Name resolution is linear in the number of variables and does not recurse."""

from unittest.mock import patch

import pytest

from tractline.config.schema import Partition, ProjectConfig
from tractline.config.variables import Scope
from tractline.errors import TractlineError

VARIABLE_COUNT = 2000
NAMES = [f"v{index}" for index in range(VARIABLE_COUNT)]


def build_config(first_definition, order=iter, **keys):
    """Return a project in which each variable is the sum of the previous two."""
    definitions = {"v0": first_definition, "v1": "v0"}
    definitions |= {f"v{index}": f"v{index - 1} + v{index - 2}" for index in range(2, VARIABLE_COUNT)}
    variables = {name: definitions[name] for name in order(NAMES)}
    regions = {"r": {"files": ["a.csv"]}}
    return ProjectConfig.model_validate({"vintages": 2019, "regions": regions, "variables": variables, **keys})


@pytest.fixture
def lookup_spy():
    with patch.object(Scope, "_find_variable", autospec=True, side_effect=Scope._find_variable) as spy:
        yield spy


@pytest.mark.parametrize("order", [iter, reversed])
def test_a_chain_resolves_in_dependency_order_with_a_linear_number_of_lookups(order, lookup_spy):
    config = build_config("x", order, include=NAMES[-1])
    assert list(config.resolve(Partition("r", 2019), ["x"]).variables) == ["x", *NAMES]
    assert lookup_spy.call_count <= 2 * (VARIABLE_COUNT + 1)
    assert config.find_dependencies(NAMES[-1:]) == {"x", *NAMES}


@pytest.mark.parametrize("order", [iter, reversed])
def test_a_chain_without_a_definition_for_the_vintage_is_omitted_with_a_linear_number_of_lookups(order, lookup_spy):
    resolution = build_config({"2020-": "x"}, order).resolve(Partition("r", 2019), ["x"])
    assert resolution.variables == {}
    assert len(resolution.notes) == VARIABLE_COUNT
    assert all('"v0" has no definition for 2019' in note for note in resolution.notes)
    assert lookup_spy.call_count <= 3 * VARIABLE_COUNT


def test_a_long_cycle_is_reported():
    with pytest.raises(TractlineError, match=r"v0 -> v1999 -> .* -> v1 -> v0 is a circular definition"):
        build_config(NAMES[-1]).resolve(Partition("r", 2019), [])


def test_the_inputs_of_an_omitted_variable_are_omitted():
    variables = {"total": "x + later", "later": {"2020-": "x"}}
    config = ProjectConfig.model_validate({"vintages": 2019, "regions": {"r": {"files": "a"}}, "variables": variables})
    assert config.resolve(Partition("r", 2019), ["x"]).variables == {}
