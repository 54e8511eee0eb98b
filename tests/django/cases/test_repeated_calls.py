"""Calls whose statements have been compiled, which on PostgreSQL go past Django's cursor."""

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

import reprieve
from reprieve.django import get_trash
from tests.django.cases.support import with_and_without_time_zones
from tests.django.shop.models import Author

pytestmark = pytest.mark.usefixtures("flushed")


@with_and_without_time_zones
def test_repeated_calls_keep_to_djangos_transactions_and_logs():
    author = Author.objects.create()
    for _ in range(6):
        author.delete()
        assert author.deleted_at == Author.all_objects.get().deleted_at
        assert author.restore().counts == {"shop_author": 1}
    with transaction.atomic():
        author.delete()
        transaction.set_rollback(True)
        with pytest.raises(transaction.TransactionManagementError):
            Author(pk=author.pk).delete()
    assert (Author.objects.count(), len(get_trash().deletions())) == (1, 0)
    wrapped = []
    with connection.execute_wrapper(lambda run, sql, *more: wrapped.append(sql) or run(sql, *more)):
        author.delete()
    with CaptureQueriesContext(connection) as logged:
        author.restore()
    assert any(sql.startswith("INSERT") and "deletions" in sql for sql in wrapped)
    assert any(query["sql"].startswith("UPDATE") and "deletions" in query["sql"] for query in logged)


@pytest.mark.engines("postgresql")  # Only psycopg's connection is used directly.
def test_a_server_that_has_gone_since_the_last_request_is_unreachable(monkeypatch):
    author, trash = Author.objects.create(), get_trash()
    trash.preview("shop_author", author.pk)
    with monkeypatch.context() as patch:
        patch.setattr(connection, "close_if_health_check_failed", connection.close)
        patch.setitem(connection.settings_dict, "NAME", "no_such_database")
        with pytest.raises(reprieve.Unreachable, match="no_such_database"):
            trash.delete("shop_author", author.pk)
