"""Purge and erase on PostgreSQL."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from reprieve.errors import PermissionDenied
from reprieve.sql.dialects.base import run_sql
from reprieve.sql.dialects.retention import Retention
from reprieve.sql.storage import Place
from reprieve.sql.structure import Shape
from reprieve.sql.values import RAW, Condition, among, inline
from reprieve.sql.work import Work

# Without pg_monitor, a replica's row is there but blank. An idle replica that has caught up has a NULL lag.
_LAG = """SELECT coalesce(bool_or(state IS NULL), false), coalesce(extract(epoch FROM max(replay_lag)), 0)
FROM pg_stat_replication"""
_SCANS = sa.text(
    "SELECT current_setting('enable_bitmapscan'), current_setting('enable_seqscan'), current_setting('jit')"
)
_SET_SCANS = sa.text(
    "SELECT set_config('enable_bitmapscan', :bitmap, true), set_config('enable_seqscan', :sequential, true), "
    "set_config('jit', :jit, true)"
)


class PostgreSQLRetention(Retention):
    def delete_some(self, place: Place, rows: Condition, still: Condition, limit: int) -> sa.Executable:
        ctid, partition = sa.literal_column("ctid", RAW), sa.literal_column("tableoid", RAW)
        partitioned = place.store.shape.partitioned and not place.moved  # Each partition numbers its own rows.
        address = [partition, ctid] if partitioned else [ctid]
        chosen = sa.select(*address).select_from(place.source).where(rows).limit(inline(limit)).correlate(None)
        if not partitioned:
            return place.delete().where(ctid == sa.any_(sa.func.array(chosen.scalar_subquery())), still)
        batch = chosen.cte()
        anywhere = sa.func.array(sa.select(*list(batch.c)[1:]).scalar_subquery())
        return place.delete().where(ctid == sa.any_(anywhere), among(address, sa.select(batch)), still)

    @contextmanager
    def batching(self, work: Work) -> Iterator[None]:
        # For each batch, a bitmap scan would read every due row's index entry, and a sequential one every emptied page.
        # The price that this puts on a scan which cannot be avoided would in turn switch compiling on.
        names = "bitmap", "sequential", "jit"
        before = work.execute(_SCANS).one() if work.joined else None
        work.execute(_SET_SCANS, dict.fromkeys(names, "off"))
        yield  # A rollback undoes the settings, and so does the end of the transaction.
        if before:
            work.execute(_SET_SCANS, dict(zip(names, before, strict=True)))

    def prepare_counting(self, work: Work) -> None:
        if not work.joined:  # The planner overprices these subqueries, and compiling them takes longer than they do.
            run_sql(work.connection, "SET LOCAL jit = off")

    def hiding(self, work: Work, shapes: Sequence[Shape]) -> list[Shape]:
        policed = {shape.oid: shape for shape in shapes if shape.secured}
        if not policed:
            return []
        oids = ",".join(map(str, policed))
        active = f"SELECT id::bigint FROM unnest('{{{oids}}}'::oid[]) t (id) WHERE row_security_active(id)"
        return [policed[oid] for oid in run_sql(work.connection, active).scalars()]

    def replica_lag(self, work: Work) -> float:
        hidden, seconds = run_sql(work.connection, _LAG).one()
        if hidden:
            raise PermissionDenied(
                "This user cannot see how far the replicas are behind. Grant it pg_monitor, "
                "or measure the lag with --lag-command (lag_probe=)."
            )
        return float(seconds)


RETENTION = PostgreSQLRetention()
