// node-redis, on its default settings.

const assert = require("node:assert/strict");
const { setTimeout } = require("node:timers/promises");
const { createClient, createCluster } = require("redis");
const { address, entrance, range, run } = require("./program");

function connect(options = {}) {
  const url = `redis://${address.host}:${address.port}`;
  const client =
    entrance === "cluster"
      ? createCluster({ rootNodes: [{ url }], ...options })
      : createClient({ url, ...options });
  return client.connect();
}

async function storeEveryType(client) {
  const keys = range(200).map((number) => `user:${number}`);
  await Promise.all(keys.map((key) => client.set(key, key, { expiration: { type: "EX", value: 600 } })));
  assert.deepEqual(await Promise.all(keys.map((key) => client.get(key))), keys);
  await assert.rejects(client.lPush(keys[0], "x"), /WRONGTYPE/);

  await client.hSet("session", { user: "ada", visits: 1 });
  assert.deepEqual({ ...(await client.hGetAll("session")) }, { user: "ada", visits: "1" });
  const scores = [{ value: "b", score: 0.25 }, { value: "a", score: Infinity }];
  await client.zAdd("scores", scores);
  assert.deepEqual(await client.zRangeWithScores("scores", 0, -1), scores);
  await client.sAdd("tags", ["b", "a", "b"]);
  assert.deepEqual((await client.sMembers("tags")).sort(), ["a", "b"]);
  const id = await client.xAdd("orders", "*", { item: "tea" });
  const [order] = await client.xRange("orders", "-", "+");
  assert.deepEqual([order.id, order.message.item], [id, "tea"]);
}

async function runScript(client) {
  const script = `redis.call("SET", KEYS[1], cjson.decode(ARGV[1]).total) return redis.call("INCR", KEYS[1])`;
  assert.equal(await client.eval(script, { keys: ["total"], arguments: ['{"total": 41}'] }), 42);
}

async function transact(client) {
  assert.deepEqual(await client.multi().incr("{cart}count").rPush("{cart}items", ["a", "b"]).exec(), [1, 2]);
}

async function block(client, other) {
  const taken = other.blPop("jobs", 0);
  await client.rPush("jobs", "first");
  assert.deepEqual(await taken, { key: "jobs", element: "first" });
}

async function publish(client, other) {
  for (const [subscribe, send] of [["subscribe", "publish"], ["sSubscribe", "sPublish"]]) {
    let hear;
    const heard = new Promise((resolve) => (hear = resolve));
    await other[subscribe]("news", hear);
    await client[send]("news", send);
    assert.equal(await heard, send);
  }
}

async function cacheLocally(client) {
  const reader = await connect({ clientSideCache: {} });
  await client.set("price", "1");
  assert.deepEqual([await reader.get("price"), await reader.get("price")], ["1", "1"]);
  assert.equal(reader.clientSideCache.stats().hitCount, 1);
  await client.set("price", "2");
  while ((await reader.get("price")) !== "2") {
    await setTimeout(10);
  }
  await reader.close();
}

run(async () => {
  const [client, other] = await Promise.all([connect(), connect()]);
  for (const work of [storeEveryType, runScript, transact, block, publish, cacheLocally]) {
    await work(client, other);
  }
  await Promise.all([client.close(), other.close()]);
});
