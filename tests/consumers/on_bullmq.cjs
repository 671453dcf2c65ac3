// As job.py.
const { Queue, Worker } = require("bullmq");
const Redis = require("ioredis");

const connection = new Redis(process.env.BROKER, { maxRetriesPerRequest: null });
const records = new Redis(process.env.RECORDS);

async function work({ data: number }) {
  const isFirst = (await records.hincrby("starts", number, 1)) === 1;
  if (isFirst && number % 10 === 0 && number > 0) await records.blpop(`gate:${number}`, 0);
  if (isFirst && number % 5 === 3) throw new Error("this job fails once");
  await records.hincrby("done", number, 1);
}

if (process.argv[2] === "produce") {
  const jobs = Array.from({ length: 30 }, (_, data) => ({ name: "work", data, opts: { attempts: 3 } }));
  new Queue("jobs", { connection }).addBulk(jobs).then(() => process.exit(0));
} else {
  const run = (job) => work({ data: Number(job.data) || 0 });
  new Worker("jobs", run, { connection, lockDuration: 2000, stalledInterval: 1000 }).on("error", console.error);
}
