// Drains jobs with BullMQ, 64 at a time, and prints its best rate.
// Usage: node bullmq.cjs PORT JOBS
const { Queue, Worker } = require("bullmq");

const [port, jobs] = process.argv.slice(2).map(Number);
const connection = { host: "127.0.0.1", port };

async function drain(workers) {
  const queue = new Queue(`q${workers}`, { connection, streams: { events: { maxLen: 1 } } });
  const job = { name: "j", data: "x".repeat(100), opts: { removeOnComplete: true } };
  for (let added = 0; added < jobs; added += 5000) await queue.addBulk(Array(5000).fill(job));
  const [started, { promise, resolve }] = [performance.now(), Promise.withResolvers()];
  let done = 0;
  const handle = async () => void (++done === jobs && resolve());
  const options = { connection, concurrency: 64 / workers };
  const running = Array.from({ length: workers }, () => new Worker(queue.name, handle, options));
  await promise;
  const rate = (jobs * 1000) / (performance.now() - started);
  await Promise.all([...running, queue].map((each) => each.close()));
  return rate;
}

async function main() {
  const rates = [];
  for (const workers of [1, 2, 8]) rates.push(await drain(workers));
  console.log(JSON.stringify({ rate: Math.max(...rates) }));
}

main();
