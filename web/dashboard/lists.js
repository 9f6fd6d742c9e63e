// Hot keys, the busiest commands, and recent failovers.

import { byId, html, render } from "./dom.js";
import { colour, count, micros, span } from "./format.js";

const FAILOVERS_SHOWN = 4;
const ABSENCES = {
  granted: "No key stands out.",
  denied: "Your user may not run MEMORY HOTKEYS.",
  unknown: "Your user's rights cannot be checked just now.",
};

const nothing = (text) => html("p.empty", text);

/** Rows with a bar behind each, as long as its rate. The highest comes first. */
function ranking(rows, describe) {
  return html("ol.ranking", rows.map((row) => {
    const [attributes, name, remark] = describe(row);
    return html("li", { ...attributes, "--share": (row.rate / (rows[0].rate || 1)).toFixed(3) },
      html("code", { title: name }, name), html("span.quiet", remark), html("b", count(row.rate)));
  }));
}

export function showHotKeys({ hot, shards, cluster }) {
  const describe = ({ key, database, shard }) => {
    const { id = 1, name } = shards.find((it) => it.id === shard) ?? {};
    const place = [database > 0 && `db ${database}`, cluster && name].filter(Boolean).join(", ");
    return [{ "--colour": colour(id), "data-shard": cluster && name }, key, place];
  };
  const absence = ABSENCES[hot.sight];
  render(byId("hot-keys"), hot.keys.length ? ranking(hot.keys, describe) : nothing(absence));
}

export function showCommands({ commands }) {
  const describe = ({ name, mean_micros }) => [{}, name.toUpperCase().replace("|", " "), micros(mean_micros)];
  render(byId("commands"), commands.length ? ranking(commands, describe) : nothing("No commands just now."));
}

export function showFailovers({ failovers, time: now }) {
  const row = ({ time, shard, from, to, cause, millis }) =>
    html("li", { "data-shard": shard },
      html("p",
        html("b", shard), html("span", from === to ? to : `${from} → ${to}`),
        html("time.quiet", { title: new Date(time).toString() }, `${span(now - time)} ago`),
      ),
      html("p.quiet", cause, millis != null && `; took ${micros(millis * 1000)}`),
    );
  const shown = failovers.slice(0, FAILOVERS_SHOWN);
  render(byId("failovers"), shown.length ? html("ol.events", shown.map(row)) : nothing("No failover so far."));
}
