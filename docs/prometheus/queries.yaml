# Queries for postgres_exporter's --extend.query-path. The role needs pg_monitor.
mergetree_table:
  query: |
    SELECT current_database() AS datname, table_name::text AS table_name,
      active_parts, max_parts_in_partition, parts_to_delay_insert, parts_to_throw_insert,
      max_parts_in_total, partitions, rows, deleted_rows, bytes_on_disk, retired_bytes,
      merges_stopped::int AS merges_stopped, merge_failures,
      coalesce(write_amplification, 1) AS write_amplification,
      delayed_inserts AS delayed_inserts_total, rejected_inserts AS rejected_inserts_total
    FROM mergetree.tables
  metrics:
    - datname: {usage: LABEL, description: Database}
    - table_name: {usage: LABEL, description: Table}
    - active_parts: {usage: GAUGE, description: "Active parts, counting each unfolded small insert"}
    - max_parts_in_partition: {usage: GAUGE, description: "Active parts in the fullest partition"}
    - parts_to_delay_insert: {usage: GAUGE, description: "Parts in a partition from which inserts are delayed"}
    - parts_to_throw_insert: {usage: GAUGE, description: "Parts in a partition from which inserts are refused"}
    - max_parts_in_total: {usage: GAUGE, description: "Parts in the table from which inserts are refused"}
    - partitions: {usage: GAUGE, description: "Partitions that have a part"}
    - rows: {usage: GAUGE, description: "Stored rows, deleted ones included"}
    - deleted_rows: {usage: GAUGE, description: "Deleted rows that no merge has removed yet"}
    - bytes_on_disk: {usage: GAUGE, description: "Size of the active parts"}
    - retired_bytes: {usage: GAUGE, description: "Size of the retired parts that are still stored"}
    - merges_stopped: {usage: GAUGE, description: "1 after mergetree.stop_merges"}
    - merge_failures: {usage: GAUGE, description: "Failures in a row of the table's background work"}
    - write_amplification: {usage: GAUGE, description: "Bytes written to parts for each byte inserted"}
    - delayed_inserts_total: {usage: COUNTER, description: "Inserts that backpressure delayed"}
    - rejected_inserts_total: {usage: COUNTER, description: "Inserts that backpressure refused"}
