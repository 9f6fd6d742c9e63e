// Asks the server once a second, for as long as the page can be seen.

const INTERVAL = 1000;
const PATIENCE = 5000;

async function get(path) {
  // A relative address would inherit any credentials in the page's, which fetch refuses.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE) }).catch(() => {
    throw new Error(`${location.host} does not answer`);
  });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

export async function follow(onView, onFailure) {
  for (;;) {
    if (document.hidden) {
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    }
    const rest = new Promise((wake) => setTimeout(wake, INTERVAL));
    await Promise.all([get("api/cluster"), get("api/hot-keys")]).then(
      ([view, hot]) => onView({ ...view, hot }),
      onFailure,
    );
    await rest;
  }
}
