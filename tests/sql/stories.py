"""Steps that several test files take."""


def round_trip(db, trash, table, keys=None, **options):
    """Delete and restore, check that no value changed, and return the counts."""
    before = db.snapshot()
    plan = trash.preview(table, keys, **options)
    deletion = trash.delete(table, keys, **options)
    assert db.snapshot() != before
    assert trash.restore(deletion.id).counts == deletion.counts == plan.counts
    assert db.snapshot() == before
    return deletion.counts
