"""Rewrite the tables of settings in reference.md from the methods' declarations.

Run `python docs/settings_tables.py` after changing a method's fields.
"""

from pathlib import Path

from napari_patchwise.methods import METHODS

PAGE = Path(__file__).with_name("reference.md")
START, END = "<!-- settings_tables.py writes from here -->", "<!-- to here -->"


def allowed(field):
    """The values that a field's JSON schema accepts, but for None."""
    kind = field.get("anyOf", [field])[0]
    if "enum" in kind:
        return ", ".join(f"`{choice}`" for choice in kind["enum"])
    if kind["type"] == "boolean":
        return "`True`, `False`"
    low = f"{kind['minimum']:,}" if "minimum" in kind else f"above {kind['exclusiveMinimum']:,}"
    steps = f", in steps of {kind['multipleOf']}" if "multipleOf" in kind else ""
    return f"{low} to {kind['maximum']:,.10g}{steps}"


def table(method):
    schema = method.model_json_schema()
    lines = [
        f"### {method.title}",
        "",
        f"`pw.{method.__name__}`, or the command `{method.command}`. "
        + schema["description"].partition("\n")[0],
        "",
        "| Setting | Default | Values | Meaning |",
        "|---|---|---|---|",
    ]
    for name, field in schema["properties"].items():
        label = f"`{name}`{' †' if field.get('expert') else ''}"
        default = "automatic" if field["default"] is None else f"`{field['default']}`"
        meaning = " ".join(field["description"].split()).replace("|", "\\|")
        lines.append(f"| {label} | {default} | {allowed(field)} | {meaning} |")
    return "\n".join(lines)


def with_current_tables(page):
    before, after = page[: page.index(START)], page[page.index(END) + len(END) :]
    return before + "\n\n".join([START, *map(table, METHODS.values()), END]) + after


if __name__ == "__main__":
    PAGE.write_text(with_current_tables(PAGE.read_text("utf-8")), "utf-8")
