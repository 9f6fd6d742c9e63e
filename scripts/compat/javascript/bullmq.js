// BullMQ: priorities, delays, retries, flows and events.

const assert = require("node:assert/strict");
const { FlowProducer, Queue, QueueEvents, Worker } = require("bullmq");
const { Cluster } = require("ioredis");
const { address, entrance, range, run } = require("./program");

const cluster = entrance === "cluster" ? new Cluster([address]) : undefined;
// BullMQ's scripts span a queue's keys, so in a cluster it asks for a hash tag.
const options = cluster ? { connection: cluster, prefix: "{bull}" } : { connection: { ...address, db: 1 } };

async function perform(job) {
  if (job.attemptsMade < (job.data.failures ?? 0)) {
    throw new Error("out of stock");
  }
  await job.updateProgress(50);
  const parts = Object.values(await job.getChildrenValues());
  return parts.reduce((total, part) => total + part, job.data.amount);
}

run(async () => {
  const queue = new Queue("orders", options);
  const events = new QueueEvents("orders", { ...options, lastEventId: "0" });
  const flows = new FlowProducer(options);
  const result = (job) => job.waitUntilFinished(events);

  const ranked = await queue.addBulk(
    range(20).map((amount) => ({ name: "ranked", data: { amount }, opts: { priority: 20 - amount } })),
  );
  const order = [];
  const worker = new Worker("orders", (job) => (order.push(job.data.amount), perform(job)), options);
  for (const job of ranked) {
    assert.equal(await result(job), job.data.amount);
  }
  assert.deepEqual(order, range(20).reverse());

  assert.equal(await result(await queue.add("delayed", { amount: 1 }, { delay: 100 })), 1);
  const retry = { attempts: 3, backoff: { type: "fixed", delay: 20 } };
  assert.equal(await result(await queue.add("retried", { amount: 2, failures: 2 }, retry)), 2);
  await assert.rejects(result(await queue.add("doomed", { failures: 3 }, retry)), /out of stock/);

  const part = (amount) => ({ name: "part", queueName: "orders", data: { amount } });
  const flow = await flows.add({ ...part(100), children: [part(20), part(3)] });
  assert.equal(await result(flow.job), 123);

  const counts = await queue.getJobCounts("completed", "failed", "active");
  assert.deepEqual(counts, { completed: 25, failed: 1, active: 0 });
  assert.equal((await queue.getWorkers()).length, 1);
  await worker.close();
  await queue.obliterate();
  assert.equal(await queue.getJob(flow.job.id), undefined);
  await Promise.all([queue, events, flows].map((part) => part.close()));
  await cluster?.quit();
});
