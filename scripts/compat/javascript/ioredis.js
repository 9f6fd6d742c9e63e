// ioredis, on its default settings.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { Cluster, Redis } = require("ioredis");
const { address, entrance, range, run } = require("./program");

const connect = () => (entrance === "cluster" ? new Cluster([address]) : new Redis(address));

async function storeEveryType(client) {
  const keys = range(200).map((number) => `user:${number}`);
  await Promise.all(keys.map((key) => client.set(key, key, "EX", 600)));
  assert.deepEqual(await Promise.all(keys.map((key) => client.get(key))), keys);

  const bytes = Buffer.from(range(256));
  await client.set("bytes", bytes);
  assert.deepEqual(await client.getBuffer("bytes"), bytes);
  await assert.rejects(client.lpush("bytes", "x"), /WRONGTYPE/);

  await client.hset("session", { user: "ada", visits: 1 });
  assert.deepEqual(await client.hgetall("session"), { user: "ada", visits: "1" });
  await client.zadd("scores", 1.5, "a", 0.25, "b");
  assert.deepEqual(await client.zrange("scores", 0, -1, "WITHSCORES"), ["b", "0.25", "a", "1.5"]);
  const id = await client.xadd("orders", "*", "item", "tea");
  assert.deepEqual(await client.xread("STREAMS", "orders", 0), [["orders", [[id, ["item", "tea"]]]]]);

  await client.sadd("tags", range(1000));
  assert.equal(new Set((await client.sscanStream("tags").toArray()).flat()).size, 1000);
}

async function limitRate(client) {
  client.defineCommand("admit", {
    numberOfKeys: 1,
    lua: `local count = redis.call("INCR", KEYS[1])
          if count == 1 then redis.call("PEXPIRE", KEYS[1], 600000) end
          return count <= tonumber(ARGV[1]) and 1 or 0`,
  });
  const verdicts = await Promise.all(range(20).map(() => client.admit("rate", 5)));
  assert.equal(verdicts.filter(Boolean).length, 5);
}

async function transact(client) {
  const replies = await client.multi().incr("{cart}count").rpush("{cart}items", "a", "b").exec();
  assert.deepEqual(replies, [[null, 1], [null, 2]]);
}

async function block(client, other) {
  const taken = other.blpop("jobs", 0);
  await client.rpush("jobs", "first");
  assert.deepEqual(await taken, ["jobs", "first"]);
}

async function publish(client, other) {
  await other.subscribe("news");
  const heard = once(other, "message");
  await client.publish("news", "text");
  assert.deepEqual(await heard, ["news", "text"]);
}

run(async () => {
  const [client, other] = [connect(), connect()];
  for (const work of [storeEveryType, limitRate, transact, block, publish]) {
    await work(client, other);
  }
  await Promise.all([client.quit(), other.quit()]);
});
