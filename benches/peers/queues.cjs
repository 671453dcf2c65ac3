// Drains jobs of 100 orgs with pg-boss or Graphile Worker, and prints its best rate and its peak.
// Usage: node queues.cjs pg-boss|graphile URL JOBS
const { setImmediate, setTimeout } = require("node:timers/promises");

const [peer, connectionString, jobs] = process.argv.slice(2);
const [ORGS, BUDGET, WINDOW_MS] = [100, 4, 5000];

/** A handler that works for `millis`, and what it has seen. */
function meter(millis) {
  const seen = { done: 0, peak: 0, last: 0, open: new Map() };
  const handle = async (org) => {
    seen.open.set(org, (seen.open.get(org) ?? 0) + 1);
    seen.peak = Math.max(seen.peak, seen.open.get(org));
    await (millis ? setTimeout(millis) : setImmediate());
    seen.open.set(org, seen.open.get(org) - 1);
    seen.done += 1;
    seen.last = performance.now();
  };
  return { seen, handle };
}

async function pgBoss([workers, batchSize], orgs, handle) {
  const { PgBoss } = require("pg-boss");
  const boss = new PgBoss({ connectionString, max: 20, schedule: false, supervise: false });
  const sql = (text) => boss.getDb().executeSql(text);
  await boss.start();
  await boss.createQueue("q");
  for (let first = 0; first < jobs; first += 10000) {
    const job = (_, n) => ({ data: { org: n % orgs }, group: { id: `${n % orgs}` } });
    await boss.insert("q", Array.from({ length: 10000 }, job));
  }
  await sql("vacuum analyze");
  await sql("checkpoint");
  const [started, loops] = [performance.now(), []];
  // Its own fetch and complete in a loop, which never waits for a poll as work() does.
  const loop = async () => {
    while (performance.now() < started + WINDOW_MS) {
      const batch = await boss.fetch("q", { batchSize, groupConcurrency: BUDGET });
      await Promise.all(batch.map((job) => handle(job.data.org)));
      if (batch.length) await boss.complete("q", batch.map((job) => job.id));
    }
  };
  while (loops.length < workers) loops.push(loop());
  await Promise.all(loops);
  await sql("drop schema pgboss cascade");
  await boss.stop({ graceful: false }).catch(() => {});
  return started;
}

async function graphile([concurrentJobs, size], orgs, handle) {
  const { Logger, makeWorkerUtils, run } = require("graphile-worker");
  const logger = new Logger(() => () => {});
  const utils = await makeWorkerUtils({ connectionString, logger });
  const sql = (text) => utils.withPgClient((client) => client.query(text));
  await utils.migrate();
  for (let first = 0; first < jobs; first += 10000) {
    const job = (_, n) => ({ identifier: "q", payload: { org: n % orgs } });
    await utils.addJobs(Array.from({ length: 10000 }, job));
  }
  await sql("vacuum analyze");
  await sql("checkpoint");
  const batching = { localQueue: { size }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
  const worker = { connectionString, concurrentJobs, maxPoolSize: 20, logger, ...batching };
  const runner = await run({ preset: { worker }, taskList: { q: (job) => handle(job.org) } });
  const started = performance.now();
  await setTimeout(WINDOW_MS);
  await runner.stop();
  await sql("drop schema graphile_worker cascade");
  await utils.release();
  return started;
}

async function main() {
  const [drain, settings] = {
    "pg-boss": [pgBoss, [[1, 400], [2, 200], [4, 100], [8, 32]]],
    graphile: [graphile, [[24, 500], [100, 2000], [500, 5000]]],
  }[peer];
  let rate = 0;
  for (const each of settings) {
    const { seen, handle } = meter(0);
    const started = await drain(each, ORGS, handle);
    const reached = (seen.done * 1000) / (seen.last - started);
    console.error(`${peer} at ${each}: ${Math.round(reached)}/s`);
    rate = Math.max(rate, reached);
  }
  const { seen, handle } = meter(20);
  await drain(settings[peer === "graphile" ? 0 : 3], 2, handle);
  console.log(JSON.stringify({ rate, peak: seen.peak }));
  process.exit(0);
}

main();
