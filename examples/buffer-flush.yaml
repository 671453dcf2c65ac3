# Moves the JSON rows that producers push onto a list into a table, each once:
#
#   create table events (project_id text, name text, at timestamptz);
#   RPUSH events:buffer '{"project_id": "shop", "name": "page_view"}'
#
# It uses the Secrets that cohort-sync.yaml describes. docs/buffer-flush.md shows ClickHouse.
apiVersion: weir.dev/v1alpha1
kind: BufferFlush
metadata:
  name: events
spec:
  redis:
    urlSecretRef: {name: redis, key: url}
  listKey: events:buffer
  sink:
    postgres:
      urlSecretRef: {name: app-db, key: uri}
      table: public.events
  notify: {channel: events:flushed, countBy: project_id}
