// The one line that says whether all is well, and the notice when this page cannot tell.

import { byId, html, render } from "./dom.js";
import { clock, some } from "./format.js";

function judge({ cluster, shards, others }) {
  if (shards.length === 0) return ["warn", "Waiting for the cluster to form"];
  if (!cluster) {
    const [{ state }] = shards[0].members;
    return state === "up" ? ["good", "Serving"] : [state === "down" ? "bad" : "warn", `The node is ${state}`];
  }
  const having = (state) => shards.filter((shard) => shard.state === state).length;
  const all = some(shards.length, "shard");
  if (having("down")) return ["bad", `${having("down")} of ${all} down`];
  if (!cluster.leader) return ["bad", "No Raft leader, so no failover"];
  if (having("degraded")) return ["warn", `Serving, ${having("degraded")} of ${all} degraded`];
  const absent = others.filter((member) => member.state === "down").length;
  return absent ? ["warn", `Serving, ${some(absent, "member")} down`] : ["good", `${all} healthy`];
}

function pronounce(tone, text) {
  byId("verdict").dataset.tone = tone;
  render(byId("verdict"), text);
  document.title = `${text} · Levee`;
}

export function showHeader(view) {
  const { cluster, source } = view;
  pronounce(...judge(view));
  const facts = [
    cluster && ["Cluster", cluster.id.slice(0, 8)],
    cluster && ["Raft leader", cluster.leader ?? "none"],
    ["Seen from", source],
    ["Updated", clock(view.time)],
  ];
  render(byId("facts"), facts.map((fact) => fact && html("span", `${fact[0]} `, html("b", fact[1]))));
  byId("notice").hidden = true;
  document.body.classList.remove("stale");
}

export function showFailure(error, latest) {
  pronounce("bad", "Connection lost");
  const age = latest ? ` These figures are from ${clock(latest.time)}.` : "";
  render(byId("notice"), `No fresh figures: ${error.message}.${age} Trying again.`);
  byId("notice").hidden = false;
  document.body.classList.add("stale");
}
