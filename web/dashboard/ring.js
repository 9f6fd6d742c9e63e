// The circle of slots: an arc for each run that a shard owns, moves on the inside, and hot keys on the outside.

import { byId, html, render, svg } from "./dom.js";
import { colour, count, percent, some, whole } from "./format.js";

const SLOTS = 16384;
const OWNED = [72, 90];
const DOWN = [69, 94];
const MOVING = [62, 70];
const PLANNED = [67, 70];
const HOT = 95;

function position(slot, radius) {
  const angle = (slot / SLOTS) * 2 * Math.PI;
  return [radius * Math.sin(angle), -radius * Math.cos(angle)].map((it) => it.toFixed(2));
}

function band(runs, [inner, outer]) {
  const sector = ([first, last]) => {
    const gap = Math.min(14, (last + 1 - first) / 10);
    const [from, to] = [first + gap, last + 1 - gap];
    const isLong = Number(to - from > SLOTS / 2);
    return `M${position(from, outer)}A${outer},${outer} 0 ${isLong} 1 ${position(to, outer)}`
      + `L${position(to, inner)}A${inner},${inner} 0 ${isLong} 0 ${position(from, inner)}Z`;
  };
  return runs.map(sector).join("");
}

function caption(shards, shard) {
  const keys = (it) => it.members[0].keys;
  if (shard) {
    return [shard.name, percent(shard.slots / SLOTS), `${whole(shard.slots)} slots in ${some(shard.arcs.length, "arc")}`];
  }
  const counted = shards.filter((it) => keys(it) != null);
  const scope = counted.length < shards.length ? `on ${counted.length} of ` : "on ";
  return ["Keys", count(counted.reduce((sum, it) => sum + keys(it), 0)), scope + some(shards.length, "shard")];
}

export function showRing({ cluster, shards, plan, hot }, chosen) {
  if (!cluster) return;
  const looks = (shard) => ({
    "--colour": colour(shard.id),
    "data-shard": shard.name,
    "data-faded": chosen != null && chosen !== shard.name,
  });
  const named = (name) => shards.find((shard) => shard.name === name);
  const [above, figure, below] = caption(shards, named(chosen));
  const moves = plan?.moves ?? [];
  const legend = [
    hot.keys.length > 0 && html("li.hot", "Hot key"),
    moves.length > 0 && html("li.moving", "Moving, in its target's colour"),
    shards.some((shard) => shard.state === "down") && html("li.down", "Down"),
  ];
  render(byId("ring"),
    svg("svg", { viewBox: "-100 -100 200 200", role: "img", "aria-label": "The slots of each shard, as arcs of a ring" },
      shards.map((shard) => [
        svg("path.owned", {
          ...looks(shard), "data-state": shard.state, d: band(shard.arcs, shard.state === "down" ? DOWN : OWNED),
        }),
        shard.awaited.length > 0 && svg("path.planned", { ...looks(shard), d: band(shard.awaited, PLANNED) }),
      ]),
      moves.map((move) => svg("path.moving", { ...looks(named(move.to)), d: band(move.runs, MOVING) })),
      hot.keys.map(({ slot, rate }) => {
        const [cx, cy] = position(slot, HOT);
        return svg("circle", { cx, cy, r: (1 + 2 * Math.sqrt(rate / (hot.keys[0].rate || 1))).toFixed(1) });
      }),
      svg("text", { y: -19 }, above),
      svg("text.figure", { y: 8 }, figure),
      svg("text", { y: 24 }, below),
    ),
    html("ul.legend", legend),
  );
}
