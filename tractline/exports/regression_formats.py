"""Render a regression table as LaTeX, as HTML or as a worksheet."""

import textwrap
from importlib.resources import files
from itertools import pairwise

import jinja2

from tractline.exports.regression_table import Number, RegressionTable, TableRow
from tractline.exports.spreadsheet import Cell, Row, Sheet, Style, build_heading, fit_width

#: A LaTeX table with more columns than this is continued in another, so that it fits a portrait page.
_MAX_LATEX_COLUMNS = 4
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # Braces keep these from being an argument of the line break before them, or a part of a ligature.
        **{character: f"{{{character}}}" for character in "[]*"},
        "-": "-{}",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "²": r"\textsuperscript{2}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "λ": r"$\lambda$",
        "\N{GREEK SMALL LETTER RHO}": r"$\rho$",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        **dict.fromkeys(map(chr, [*range(32), 127]), " "),
    }
)


def render_latex(table: RegressionTable) -> str:
    """Return `table` as floats that need only the booktabs package."""
    parts = [table.select_columns(slice(*bounds)) for bounds in pairwise(_list_column_breaks(table))]
    floats = [_render_latex_float(part, is_continued=index > 0) for index, part in enumerate(parts)]
    return "% Requires \\usepackage{booktabs}\n" + "\n".join(floats)


def _list_column_breaks(table: RegressionTable) -> list[int]:
    """Return the column indices that bound the floats. The columns under a top heading stay together if they fit."""
    breaks, start = [0], 0
    for _, span in table.merge_headings()[0]:
        if start > breaks[-1] and start + span - breaks[-1] > _MAX_LATEX_COLUMNS:
            breaks.append(start)
        start += span
        breaks += range(breaks[-1] + _MAX_LATEX_COLUMNS, start, _MAX_LATEX_COLUMNS)
    return [*breaks, start]


def _render_latex_float(table: RegressionTable, is_continued: bool) -> str:
    def format_row(row: TableRow) -> str:
        return " & ".join([_escape_latex(row.label), *map(_format_latex_cell, row.cells)]) + r" \\"

    lines = [r"\begin{table}[htbp]", r"\centering\footnotesize"]
    lines.append(rf"\caption{{{_escape_latex(table.title)}{' (continued)' if is_continued else ''}}}")
    label_width = 0.8 - 0.14 * table.column_count
    label_column = rf"@{{}}p{{{label_width:.2f}\linewidth}}"
    lines += [rf"\begin{{tabular}}{{{label_column}{'c' * table.column_count}@{{}}}}", r"\toprule"]
    for level in table.merge_headings():
        cells, rules, start = [""], [], 2
        for text, span in level:
            stacked = r"\\".join(rf"\strut {_escape_latex(line)}" for line in textwrap.wrap(text, 14 * span))
            cells.append(rf"\multicolumn{{{span}}}{{c}}{{\shortstack{{{stacked}}}}}")
            rules.append(rf"\cmidrule(lr){{{start}-{start + span - 1}}}")
            start += span
        lines += [" & ".join(cells) + r" \\", " ".join(rules)]
    lines[-1] = r"\midrule"
    for estimates, spreads in zip(table.terms[::2], table.terms[1::2], strict=True):
        # One cell holds both numbers, so that a label of several lines does not separate them.
        pairs = [map(_format_latex_cell, pair) for pair in zip(estimates.cells, spreads.cells, strict=True)]
        cells = [rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{top}\\{{}}{bottom}\end{{tabular}}" for top, bottom in pairs]
        label = rf"\raggedright {_escape_latex(estimates.label)}"
        lines.append(" &\n  ".join([label, *cells]) + r" \\ \addlinespace[2pt]")
    lines += [r"\midrule", *map(format_row, table.fit), r"\bottomrule", r"\end{tabular}", r"\par\smallskip"]
    lines += [rf"\parbox{{\linewidth}}{{{_escape_latex(' '.join(table.notes))}}}", r"\end{table}", ""]
    return "\n".join(lines)


def _escape_latex(text: str) -> str:
    return text.translate(_LATEX_ESCAPES)


def _format_latex_cell(cell: Number | str | None) -> str:
    if not isinstance(cell, Number):
        return _escape_latex(cell or "")
    mantissa, _, exponent = _format_digits(cell).replace(",", "{,}").partition("e")
    digits = rf"{mantissa}\times10^{{{int(exponent)}}}" if exponent else mantissa
    stars = rf"\rlap{{$^{{{'*' * cell.stars}}}$}}" if cell.stars else ""
    return f"${cell.brackets[:1]}{digits}{cell.brackets[1:]}${stars}"


def _format_digits(number: Number) -> str:
    return f"{number.value:.2e}" if number.decimals is None else f"{number.value:z,.{number.decimals}f}"


def render_html(table: RegressionTable) -> str:
    """Return a page that holds `table`, with no script and no external resource."""

    def format_cell(cell: Number | str | None) -> str:
        if not isinstance(cell, Number):
            return cell or ""
        return cell.brackets[:1] + _format_digits(cell).replace("-", "\N{MINUS SIGN}") + cell.brackets[1:]

    source = files("tractline.exports").joinpath("regression_table.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return template.render(table=table, format_cell=format_cell)


def build_regression_sheet(table: RegressionTable, name: str) -> Sheet:
    """Return `table` with unrounded numbers in its cells. Their formats show the stars and brackets."""
    headings: list[Row] = [
        [build_heading(""), *(build_heading(text, "center", span) for text, span in level)]
        for level in table.merge_headings()
    ]
    rows: list[Row] = [
        [Cell(row.label, Style("text")), *map(_build_cell, row.cells)]
        for row in (*table.terms, TableRow("", []), *table.fit)
    ]
    rows += [[], *([Cell(note, Style("text"), 1 + min(table.column_count, 4))] for note in table.notes)]
    widths = [fit_width(max(len(row.label) for row in (*table.terms, *table.fit))), *[17.0] * table.column_count]
    return Sheet(name, table.title, widths, rows, len(rows), headings, key_column_count=1)


def _build_cell(cell: Number | str | None) -> Cell:
    if not isinstance(cell, Number):
        return Cell(cell, Style(align="center"))
    number_format = "0.00E+00" if cell.decimals is None else f"#,##0.{'0' * cell.decimals}".rstrip(".")
    if cell.brackets:
        number_format = f'"{cell.brackets[0]}"{number_format}"{cell.brackets[1]}"'
    if cell.stars:
        number_format += f'"{"*" * cell.stars}"'
    return Cell(cell.value, Style("value", number_format, "center"))
