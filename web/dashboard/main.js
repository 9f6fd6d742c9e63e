import { byId } from "./dom.js";
import { follow } from "./feed.js";
import { showFailure, showHeader } from "./header.js";
import { showCommands, showFailovers, showHotKeys } from "./lists.js";
import { showPlan } from "./plan.js";
import { showPlots } from "./plots.js";
import { showRing } from "./ring.js";
import { showShards } from "./shards.js";
import "./theme.js";

let latest = null;
/** The name of the shard under the pointer or the focus. */
let chosen = null;

function show(view) {
  latest = view;
  document.querySelector("main").hidden = view.shards.length === 0;
  document.body.classList.toggle("standalone", !view.cluster);
  for (const part of [showHeader, showPlots, showPlan, showHotKeys, showCommands, showFailovers]) part(view);
  showPlacement();
}

function showPlacement() {
  showRing(latest, chosen);
  showShards(latest, chosen);
}

function choose({ target }) {
  const name = target.closest("[data-shard]")?.dataset.shard ?? null;
  if (name === chosen) return;
  chosen = name;
  showPlacement();
}

document.addEventListener("pointerover", choose);
document.addEventListener("focusin", choose);
byId("filter").addEventListener("input", showPlacement);
follow(show, (error) => showFailure(error, latest));
