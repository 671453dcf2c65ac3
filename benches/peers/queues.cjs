// Drains jobs of 100 orgs with pg-boss, Graphile Worker or DBOS. It prints the best rate, the rate at
// those settings while a snapshot is open, and an org's peak.
// Usage: node queues.cjs pg-boss|graphile|dbos URL JOBS SECONDS SECONDS_UNDER_SNAPSHOT
const { setImmediate, setTimeout } = require("node:timers/promises");
const { Client } = require("pg");

const [peer, connectionString, jobs, seconds, snapshotSeconds] = process.argv.slice(2);
const [ORGS, BUDGET] = [100, 4];

/** A handler that works for `millis`, and what it has seen. */
function meter(millis) {
  const seen = { done: 0, peak: 0, last: 0, open: new Map() };
  const handle = async (org) => {
    seen.first ??= performance.now();
    seen.open.set(org, (seen.open.get(org) ?? 0) + 1);
    seen.peak = Math.max(seen.peak, seen.open.get(org));
    await (millis ? setTimeout(millis) : setImmediate());
    seen.open.set(org, seen.open.get(org) - 1);
    seen.done += 1;
    seen.last = performance.now();
  };
  return { seen, handle };
}

// Each peer loads its jobs, calls `begin`, and works until the time that this gives.

async function pgBoss([workers, batchSize], orgs, handle, begin) {
  const { PgBoss } = require("pg-boss");
  const boss = new PgBoss({ connectionString, max: 20, schedule: false, supervise: false });
  await boss.start();
  await boss.createQueue("q");
  for (let first = 0; first < jobs; first += 10000) {
    const job = (_, n) => ({ data: { org: n % orgs }, group: { id: `${n % orgs}` } });
    await boss.insert("q", Array.from({ length: 10000 }, job));
  }
  const [end, loops] = [await begin(), []];
  // Its own fetch and complete in a loop, which never waits for a poll as work() does.
  const loop = async () => {
    while (performance.now() < end) {
      const batch = await boss.fetch("q", { batchSize, groupConcurrency: BUDGET });
      await Promise.all(batch.map((job) => handle(job.data.org)));
      if (batch.length) await boss.complete("q", batch.map((job) => job.id));
    }
  };
  while (loops.length < workers) loops.push(loop());
  await Promise.all(loops);
  await boss.stop({ graceful: false }).catch(() => {});
}

async function graphile([concurrentJobs, size], orgs, handle, begin) {
  const { Logger, makeWorkerUtils, run } = require("graphile-worker");
  const logger = new Logger(() => () => {});
  const utils = await makeWorkerUtils({ connectionString, logger });
  await utils.migrate();
  for (let first = 0; first < jobs; first += 10000) {
    const job = (_, n) => ({ identifier: "q", payload: { org: n % orgs } });
    await utils.addJobs(Array.from({ length: 10000 }, job));
  }
  const end = await begin();
  const batching = { localQueue: { size }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
  const worker = { connectionString, concurrentJobs, maxPoolSize: 20, logger, ...batching };
  const runner = await run({ preset: { worker }, taskList: { q: (job) => handle(job.org) } });
  await setTimeout(end - performance.now());
  await runner.stop();
  await utils.release();
}

let dbosHandler;

/** It adds jobs one at a time, and runs a few thousand a second at most, so it gets a tenth of them. */
async function dbos([minPollingIntervalMs, systemDatabasePoolSize], orgs, handle, begin) {
  const { DBOS } = require("@dbos-inc/dbos-sdk");
  dbosHandler ??= { job: DBOS.registerWorkflow((org) => dbosHandler.handle(org), { name: "job" }) };
  dbosHandler.handle = handle;
  const config = { name: "bench", systemDatabaseUrl: connectionString, systemDatabasePoolSize, logLevel: "error", runAdminServer: false };
  const launch = async (listenQueues) => {
    DBOS.setConfig({ ...config, listenQueues });
    await DBOS.launch();
  };
  await launch(["none"]);
  await DBOS.registerQueue("q", { partitionConcurrency: BUDGET, minPollingIntervalMs });
  for (let first = 0; first < jobs / 10; first += 100) {
    const add = (_, n) => DBOS.startWorkflow(dbosHandler.job, { queueName: "q", enqueueOptions: { queuePartitionKey: `${n % orgs}` } })(n % orgs);
    await Promise.all(Array.from({ length: 100 }, add));
  }
  await DBOS.shutdown();
  const end = await begin();
  await launch(["q"]);
  await setTimeout(end - performance.now());
  await DBOS.shutdown();
}

async function main() {
  const [drain, schema, settings] = {
    "pg-boss": [pgBoss, "pgboss", [[1, 400], [2, 200], [4, 100], [8, 32]]],
    graphile: [graphile, "graphile_worker", [[500, 5000], [100, 2000], [24, 500]]],
    dbos: [dbos, "dbos", [[1, 4], [1, 20], [50, 10]]],
  }[peer];
  const admin = new Client({ connectionString });
  await admin.connect();

  const run = async (each, { orgs = ORGS, millis = 0, underSnapshot = false }) => {
    const { seen, handle } = meter(millis);
    await drain(each, orgs, handle, async () => {
      await admin.query("vacuum analyze");
      await admin.query("checkpoint");
      if (underSnapshot) await admin.query("begin isolation level repeatable read; select 1");
      return performance.now() + (underSnapshot ? snapshotSeconds : seconds) * 1000;
    });
    await admin.query(`rollback; drop schema ${schema} cascade`);
    // From its first job on, so that starting up does not count against it.
    const rate = (seen.done * 1000) / (seen.last - seen.first);
    console.error(`${peer} at ${each}: ${Math.round(rate)}/s`);
    return { rate, peak: seen.peak, each };
  };

  const runs = [];
  for (const each of settings) runs.push(await run(each, {}));
  const best = runs.reduce((one, other) => (one.rate > other.rate ? one : other));
  const underSnapshot = (await run(best.each, { underSnapshot: true })).rate;
  const { peak } = await run(settings.at(-1), { orgs: 2, millis: 20 });
  console.log(JSON.stringify({ rate: best.rate, underSnapshot, peak }));
  process.exit(0);
}

main();
