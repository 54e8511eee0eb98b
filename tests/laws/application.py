"""The rows that an application might write: always valid, and with keys from a small stock."""

from hypothesis import strategies as st

from tests.laws.model import Row
from tests.laws.schemas import rarely


def populate(model, draw):
    """Fill an empty model. References outside keys come last, so that they can form cycles."""
    schema = model.schema
    for table in schema.tables:
        for _ in range(draw(st.sampled_from((1, 2, 3, 3, 4, 4)))):
            in_key = [links for links in schema.references(table.name) if _in_key(schema, links)]
            if values := new_row(model, table, draw, in_key):
                model.write(table.name, values)
    for row in model.live():
        for links in schema.references(row.table):
            if not _in_key(schema, links):
                changed = row.values | _reference(model, links, draw)
                if not model.rivals(Row(row.table, changed)):
                    model.write(row.table, changed)


def new_row(model, table, draw, references=None, given=None):
    """Return the values of a row that could be inserted now, or None if there is no room or no parent for it."""
    schema = model.schema
    values = dict.fromkeys(schema.columns(table.name))
    values |= {"tag": model.last_tag + 1, "shade": draw(st.sampled_from(range(3)))}
    fixed = set()
    for links in schema.references(table.name) if references is None else references:
        if links[0].required and not model.live(links[0].parent):
            return None
        values |= _reference(model, links, draw)
        fixed.update(links[0].columns)
    values |= given or {}
    fixed.update(given or ())
    if not all(_finds_parent(model, link, values) for link in schema.links_from(table.name)):
        return None
    # The last column of the key decides whether there is room. The others are drawn blindly.
    for column in table.key[:-1]:
        if column not in fixed:
            values[column] = draw(st.sampled_from(schema.key_values[:2]))
    for column in [*table.key[-1:], *["code"] * table.coded]:
        if column not in fixed:
            if not (free := _free_values(model, table.name, values, column)):
                return None
            values[column] = draw(st.sampled_from(free))
    return None if model.rivals(Row(table.name, values)) else values


def new_values(model, row, draw):
    """Return changes that re-point a live row or give it another unique value, or None."""
    schema = model.schema
    choices = [links for links in schema.references(row.table) if not _in_key(schema, links)]
    choices = [links for links in choices if not links[0].required or model.live(links[0].parent)]
    if schema.table(row.table).coded and not schema.is_target(row.table, ("code",)):
        choices.append(None)
    if not choices:
        return None
    if links := draw(st.sampled_from(choices)):
        changes = _reference(model, links, draw)
    else:
        changes = {"code": draw(st.sampled_from(_free_values(model, row.table, row.values, "code")))}
    return None if model.rivals(Row(row.table, row.values | changes)) else changes


def _finds_parent(model, link, values):
    wanted = link.reference(values)
    return wanted is None or any(parent.at(link.parent_columns) == wanted for parent in model.live(link.parent))


def _in_key(schema, links):
    return links[0].columns[0] in schema.table(links[0].child).key


def _reference(model, links, draw):
    parents = [(link, parent.values) for link in links for parent in model.live(link.parent)]
    if not parents or (not links[0].required and rarely(draw, 6)):
        return links[0].pointing_at(None)
    link, parent = draw(st.sampled_from(parents))
    return link.pointing_at(parent)


def _free_values(model, table, values, column):
    optional = column == "code" and not model.schema.is_target(table, ("code",))
    candidates = [*model.schema.key_values, *[None] * optional]
    return [value for value in candidates if not model.rivals(Row(table, values | {column: value}))]
