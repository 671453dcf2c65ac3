// A SinkBudget worker that uses only the SQL functions.
//
// npm install pg
// DATABASE_URL=postgres://... node sink_budget_worker.mjs QUEUE

import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";

/** Your work. If it can outlast the lease, call weir.renew(lease) as it goes. */
async function handle(org, group, payload) {
  console.log(org, group, JSON.stringify(payload));
}

const db = new pg.Client({ connectionString: process.env.DATABASE_URL });
await db.connect();
for (;;) {
  const claim = "select lease, org, group_key, jobs from weir.claim($1)";
  const [claimed] = (await db.query(claim, [process.argv[2]])).rows;
  if (!claimed) {
    await sleep(200);
    continue;
  }
  try {
    for (const job of claimed.jobs) await handle(claimed.org, claimed.group_key, job.payload);
  } catch (error) {
    await db.query("select weir.fail($1, $2)", [claimed.lease, String(error)]);
    continue;
  }
  await db.query("select weir.complete($1)", [claimed.lease]);
}
