# Runs each job through a statement in Postgres, exactly once, with no org using more than its budget.
# Producers enqueue in their own transaction:
#
#   create table loaded (org text, source text, batch jsonb);
#   select weir.enqueue('warehouse', 'acme', 'orders', '{"file": "orders-1.csv"}');
#
# It uses the Secret app-db that cohort-sync.yaml describes.
apiVersion: weir.dev/v1alpha1
kind: SinkBudget
metadata:
  name: warehouse
spec:
  postgres:
    urlSecretRef: {name: app-db, key: uri}
  budget:
    default: 2
    orgs: [{name: acme, limit: 4}, {name: paused-org, limit: 0}]
  deliver:
    postgres:
      urlSecretRef: {name: app-db, key: uri}
      statement: insert into loaded values ($2, $3, $1)
