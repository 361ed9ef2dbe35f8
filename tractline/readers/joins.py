"""Join the tables of a region's `files` on their identifiers."""

from collections.abc import Sequence

import pandas as pd

from tractline.census.geoids import COUNTY_BASED_GEOID, validate_same_decade
from tractline.census.states import STATE_ABBREVIATIONS
from tractline.config.regions import Region
from tractline.config.variables import find_column
from tractline.errors import TractlineError, format_count, format_examples
from tractline.readers.geoid_parts import get_part_role
from tractline.readers.geometry import find_conflicts
from tractline.readers.identifiers import is_geoid_column
from tractline.readers.sheets import FileTable


def select_tables_by_year(
    tables: Sequence[FileTable], region: Region, vintage: int, notes: list[str]
) -> list[FileTable]:
    """Return `tables` without those of another year that a table of `vintage` supersedes.

    Any other table of another year is joined to an ACS region with a note, and is an error in a region of files.
    """
    selected = []
    for table in tables:
        if table.year in (None, vintage):
            selected.append(table)
            continue
        columns = _list_measures(table, region)
        similar = [
            other
            for other in tables
            if other.year == vintage and 2 * len(columns & _list_measures(other, region)) > len(columns)
        ]
        if successor := next((other for other in similar if other.frame.index.isin(table.frame.index).any()), None):
            notes.append(f"{table.name} is of {table.year}, so {successor.name} is read in its place.")
        elif region.from_acs and not similar:
            notes.append(f"The rows of {table.name} are of {table.year}, and are joined to the ACS of {vintage}.")
            selected.append(table)
        else:
            raise TractlineError(
                f"the rows of {table.name} are of {table.year}, not {vintage}. Check vintages, or name the vintage "
                f'that they stand for, as in {{ path = "{table.source.path}", vintage = {vintage} }}.'
            )
    return selected


def _list_measures(table: FileTable, region: Region) -> set[str]:
    keys = {name.lower() for name in (table.year_column or "", *(region.coordinates or ()))}
    names = {name for name in table.frame if name.lower() not in keys and not is_geoid_column(name)}
    return names & set(table.frame.select_dtypes("number")) or names


def join_tables(
    tables: Sequence[FileTable], region: Region, region_ids: pd.Index | None, notes: list[str]
) -> pd.DataFrame:
    """Return the outer join of `tables`, with a row for each of `region_ids` too. Raise if they conflict."""
    indices = [table.frame.index for table in tables]
    index = indices[0].append([*indices[1:], *([] if region_ids is None else [region_ids])]).unique().sort_values()
    sources: dict[str, list[FileTable]] = {}
    for table in tables:
        for name in table.frame:
            sources.setdefault(name, []).append(table)
    # Tables that share a column add rows to each other, so a row is absent only if none of them has it.
    groups = {tuple(table.name for table in group): group for group in sources.values()}
    is_absent = {key: ~index.isin(pd.concat([t.frame[[]] for t in group]).index) for key, group in groups.items()}
    for table in tables:
        masks = [mask for key, mask in is_absent.items() if table.name in key]
        if masks and (absent := max(masks, key=lambda mask: mask.sum())).any():
            _report_unmatched_rows(table, tables, index[absent], region_ids, notes)
    keys, columns = {name.lower() for name in region.coordinates or ()}, {}
    for name, group in sources.items():
        is_year = all(name == table.year_column for table in group)
        if (is_year or name.lower() == "year") and len({table.year for table in group}) > 1:
            notes.append(f"Left out {name}, which differs among {format_examples(table.name for table in group)}.")
            continue
        column = _merge_column(name, {table.name: table.frame[name].reindex(index) for table in group}, notes)
        fill_value = next((t.source.fill_absent for t in group if t.source.fill_absent is not None), None)
        is_key = is_year or name.lower() in keys or is_geoid_column(name)
        if fill_value is not None and pd.api.types.is_numeric_dtype(column) and not is_key:
            column = column if fill_value.is_integer() else column.astype(float)
            column = column.mask(is_absent[tuple(table.name for table in group)], fill_value)
        columns[name] = column
    return pd.DataFrame(columns, index.rename("geoid"), copy=False)


def _report_unmatched_rows(
    table: FileTable, tables: Sequence[FileTable], absent: pd.Index, region_ids: pd.Index | None, notes: list[str]
) -> None:
    """Add a note on the `absent` rows of `table`. Raise if its identifiers do not belong with the others."""
    ids, fill_value = table.frame.index, table.source.fill_absent
    other_ids = region_ids
    if other_ids is None:
        other_ids = pd.concat([other.frame[[]] for other in tables if other is not table]).index
    else:
        absent = absent[absent.isin(region_ids)]
    matched = ids.isin(other_ids)
    is_continued = any(other is not table and other.frame.columns.isin(table.frame.columns).any() for other in tables)
    if not matched.any() and not is_continued:
        raise TractlineError(
            f"no row of {table.name} matches the rest of the region. It has {format_examples(ids)}; the rest has "
            f"{format_examples(other_ids)}. Name the right column in its id."
        )
    if fill_value is not None:
        validate_same_decade(ids[~matched], absent, f"{table.name} and the rest of the region")
    if len(absent):
        notes.append(
            f"{table.name}: matched {matched.sum():,} of its {format_count(len(ids), 'row')}. Its values are "
            f"{'missing' if fill_value is None else f'{fill_value:g}'} in the {format_count(len(absent), 'row')} "
            f"that it lacks: {format_examples(absent)}."
        )


def qualify_counties(columns: pd.DataFrame, notes: list[str], *, has_county: bool) -> pd.DataFrame:
    """Return `columns` with the state added to each county name or code that occurs in more than one state.

    `has_county` is false if the rows are places or ZCTAs, whose identifiers hold no county.
    """
    ids, state_column = columns.index.to_series(), find_column("state", columns.columns)
    has_geoids = has_county and ids.str.fullmatch(COUNTY_BASED_GEOID).all()
    if not (has_geoids or state_column):
        return columns
    states = ids.str[:2] if has_geoids else columns[state_column].astype("str")
    for name in columns.columns:
        if get_part_role(name.lower().removesuffix("name")) != "county":
            continue
        if not (is_shared := states.groupby(columns[name]).transform("nunique") > 1).any():
            continue
        texts = columns[name].astype("str")
        if has_geoids and (texts.str.zfill(3) == ids.str[2:5])[texts.notna()].all():
            qualified = ids.str[:5].where(texts.notna())
        elif name.lower().startswith("county") and not pd.api.types.is_float_dtype(columns[name]):
            qualified = texts.mask(is_shared, texts + ", " + states.replace(STATE_ABBREVIATIONS))
        else:
            continue
        old, new = texts[is_shared].iloc[0], qualified[is_shared].iloc[0]
        notes.append(f'{name} repeats across states, so the state is added to it: "{old}" becomes "{new}".')
        columns = columns.assign(**{name: qualified})
    return columns


def merge_shapes(shapes: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Return one row per identifier from the shapes of each file, whatever the order of the files."""
    if not shapes:
        return pd.DataFrame()
    rows = pd.concat([shapes[name].assign(file=name) for name in sorted(shapes)], ignore_index=True)
    merged = rows.groupby("geoid", sort=False).first()
    non_null = rows.dropna(subset="geometry")
    conflicts = non_null[find_conflicts(non_null.geometry.array, merged.geometry[non_null["geoid"]].array)]
    if len(conflicts):
        geoid, file_name = conflicts.iloc[0][["geoid", "file"]]
        first_file = non_null.loc[non_null["geoid"] == geoid, "file"].iloc[0]
        raise TractlineError(
            f"{first_file} and {file_name} give different geometries for {geoid}. "
            "Name the file whose geometries to use in boundaries."
        )
    return merged.drop(columns="file").reset_index().set_crs(rows.crs)


def _merge_column(name: str, parts: dict[str, pd.Series], notes: list[str]) -> pd.Series:
    """Coalesce the column `name` across files. Conflicting names add to `notes`; other conflicts raise."""
    if not all(pd.api.types.is_numeric_dtype(part) for part in parts.values()):
        parts = {file_name: part.astype("str") for file_name, part in parts.items()}
    elif len({part.dtype for part in parts.values()}) > 1:
        parts = {file_name: part.astype(float) for file_name, part in parts.items()}
    (_, merged), *others = parts.items()
    for file_name, part in others:
        if len(conflicts := merged.index[(merged.notna() & part.notna() & (merged != part)).to_numpy(bool)]):
            first_file = next(other for other, values in parts.items() if pd.notna(values[conflicts[0]]))
            rows = f"{format_count(len(conflicts), 'row')}, such as {conflicts[0]}"
            message = f"{first_file} and {file_name} give different values of {name} for {rows}."
            # The Census Bureau formats names differently in each product.
            if name.lower() != "name":
                hint = 'if they are for different years, put "{vintage}" in the file name.'
                raise TractlineError(f"{message} Rename the column in one of them; {hint}")
            notes.append(f"{message} The first file in files is used.")
        merged = merged.fillna(part)
    return merged
