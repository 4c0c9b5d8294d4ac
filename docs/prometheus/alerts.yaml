# Alerting rules over the metrics of queries.yaml.
# When one fires, mergetree.diagnose(table) says why and what to change.
groups:
  - name: mergetree
    rules:
      - alert: MergetreePartsPilingUp
        expr: mergetree_table_max_parts_in_partition >= mergetree_table_parts_to_delay_insert
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Inserts into {{ $labels.table_name }} are delayed because a partition has too many parts"
      - alert: MergetreePartsNearRefusal
        expr: mergetree_table_max_parts_in_partition >= 0.8 * mergetree_table_parts_to_throw_insert
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Inserts into {{ $labels.table_name }} will soon be refused because a partition has too many parts"
      - alert: MergetreeTableNearRefusal
        expr: mergetree_table_active_parts >= 0.8 * mergetree_table_max_parts_in_total
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Inserts into {{ $labels.table_name }} will soon be refused because the table has too many parts"
      - alert: MergetreeInsertsRefused
        expr: increase(mergetree_table_rejected_inserts_total[5m]) > 0
        for: 0m
        labels: {severity: critical}
        annotations:
          summary: "Inserts into {{ $labels.table_name }} are being refused"
      - alert: MergetreeMergesFailing
        expr: mergetree_table_merge_failures > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Merges of {{ $labels.table_name }} keep failing"
      - alert: MergetreeMergesStopped
        expr: mergetree_table_merges_stopped == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Merges of {{ $labels.table_name }} are stopped"
      - alert: MergetreeSpaceHeld
        expr: mergetree_table_retired_bytes > 1e9 and mergetree_table_retired_bytes > mergetree_table_bytes_on_disk
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "An old snapshot keeps retired parts of {{ $labels.table_name }} on disk"
