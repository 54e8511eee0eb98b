from tests.support import manual


def test_the_examples_run_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in manual.examples("docs/retention.md", "python"):
        exec(example, names)
    with names["trash"] as trash:
        assert [entry.state for entry in trash.deletions(state=None)] == ["erased", "purged", "purged"]
