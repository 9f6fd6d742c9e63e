// Each shard with its master and replicas, then the members that hold no data.

import { byId, html, render } from "./dom.js";
import { bytes, colour, count, percent, whole } from "./format.js";

const SLOTS = 16384;
/** With more shards than this, those in trouble come first, and there are tiles and a filter. */
const FEW = 6;
const URGENCY = { down: 0, degraded: 1, up: 2 };
const TONES = { up: "good", "in sync": "good", down: "bad", failing: "bad" };

function cells(member) {
  const { name, address, zone, role, state, trouble, memory, max_memory } = member;
  const fullness = memory != null && max_memory ? memory / max_memory : null;
  return [
    html("td.member", html("b", name || address), html("span.quiet.wide", name && address, zone && ` · ${zone}`)),
    html("td.role", { "data-role": role }, role),
    html("td", html("span.state", { "data-tone": TONES[state] ?? "warn", title: trouble }, state)),
    html("td.number.wide", member.lag_bytes == null ? "" : bytes(member.lag_bytes)),
    html("td.number", count(member.keys)),
    html("td.number.memory", { title: fullness != null && `${percent(fullness)} of ${bytes(max_memory)}` },
      bytes(memory),
      html("span.meter", {
        "--share": Math.min(1, fullness ?? 0).toFixed(3), "data-full": fullness > 0.9, "data-unknown": fullness == null,
      }),
    ),
    html("td.number.wide", whole(member.clients)),
    html("td.number", count(member.rate)),
  ];
}

function group(attributes, heading, members) {
  const first = heading && html("th", { scope: "rowgroup", rowspan: members.length }, heading);
  return html("tbody", attributes, members.map((member, index) => html("tr", index === 0 && first, cells(member))));
}

function shardGroup(shard, chosen) {
  const { id, name, state, slots, missing_replicas: missing, members } = shard;
  const attributes = { "--colour": colour(id), "data-shard": name, "data-chosen": name === chosen, tabindex: 0 };
  const remark = state === "down" ? "down" : missing > 0 ? `${missing} short` : percent(slots / SLOTS);
  return group(attributes, [html("span.swatch"), name, html("small", { "data-state": state }, remark)], members);
}

/** One for each shard, brighter as it is busier. */
function tiles(shards) {
  const rate = (shard) => shard.members[0].rate ?? 0;
  const highest = Math.max(1, ...shards.map(rate));
  return shards.map((shard) => html("span", {
    "--share": (rate(shard) / highest).toFixed(2), "data-shard": shard.name, "data-tone": TONES[shard.state] ?? "warn",
    title: `${shard.name}: ${shard.state}, ${count(rate(shard))} commands a second`,
  }));
}

export function showShards({ cluster, shards, others }, chosen) {
  const [filter, areMany] = [byId("filter"), shards.length > FEW];
  filter.hidden = !areMany;
  const wanted = areMany ? filter.value.trim().toLowerCase() : "";
  const matches = ({ name, address = "" }) => `${name} ${address}`.toLowerCase().includes(wanted);
  const listed = shards.filter((shard) => matches(shard) || shard.members.some(matches));
  if (areMany) listed.sort((one, other) => URGENCY[one.state] - URGENCY[other.state]);
  const idle = others.filter(matches);
  const heading = (classes, text) => html(`th${classes}`, { scope: "col" }, text);
  render(byId("shards-title"), cluster ? "Shards" : "Node");
  render(byId("tiles"), areMany && tiles(shards));
  render(byId("shards"),
    html("thead", html("tr",
      cluster && heading("", "Shard"), heading("", cluster ? "Member" : "Address"), heading(".role", "Role"),
      heading("", "State"), heading(".number.wide", cluster && "Lag"), heading(".number", "Keys"),
      heading(".number", "Memory"), heading(".number.wide", "Clients"), heading(".number", "Cmd/s"),
    )),
    listed.map((shard) => (cluster ? shardGroup(shard, chosen) : group({}, null, shard.members))),
    idle.length > 0 && group({}, html("span.quiet", "No shard"), idle),
    listed.length + idle.length === 0 && html("tbody", html("tr", html("td.quiet", { colspan: 9 }, "Nothing matches."))),
  );
}
