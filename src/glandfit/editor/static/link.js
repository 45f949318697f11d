// The page's requests. Their addresses are relative, so each carries the secret in the page's own.

class Refusal extends Error {}

async function request(path, body) {
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response;
  try {
    response = await fetch(path, sent);
  } catch {
    throw new Error("The editor has stopped. All earlier steps are kept: run glandfit edit again, and open the address that it prints.");
  }
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

const requestJson = async (path, body) => (await request(path, body)).json();

// Sends one case's actions in order, each with the revision that the user was looking at.
class Link {
  constructor(address, revision, { onstate, ondetails, onerror }) {
    Object.assign(this, { address, revision, onstate, ondetails, onerror, queue: [] });
    setInterval(() => document.hidden || this.look(), 2000);
    addEventListener("focus", () => this.look());
  }

  // Resolves to whether it was done. A trial is shown but not kept, and a newer one overtakes it.
  send(action, step) {
    this.queue = this.queue.filter((each) => each.action !== "try");
    return new Promise((resolve) => {
      this.queue.push({ action, step, resolve });
      if (!this.busy) this.drain();
    });
  }

  async drain() {
    this.busy = true;
    for (let next; (next = this.queue.shift()); ) {
      const { action, step, resolve } = next;
      try {
        this.take(await requestJson(`${this.address}/${action}`, { revision: this.revision, step }), action);
        resolve(true);
      } catch (error) {
        if (action === "try" && error instanceof Refusal) continue;
        // What waits behind it was meant for a picture that never came to be.
        for (const dropped of [next, ...this.queue.splice(0)]) dropped.resolve(false);
        this.onerror(error);
        await requestJson(`${this.address}/state`).then((state) => this.take(state, "state"), () => {});
      }
    }
    this.busy = false;
  }

  take(state, action) {
    this.revision = state.revision;
    this.onstate(state, action);
    if (action !== "try") requestAnimationFrame(() => setTimeout(() => this.fetchDetails()));
  }

  // The 3D view and the measures take longer, so they follow, and skip steps if they must.
  async fetchDetails() {
    if (this.fetching) return;
    this.fetching = true;
    try {
      while (this.detailed !== this.revision) {
        const wanted = this.revision;
        const details = await requestJson(`${this.address}/details`);
        if (!this.stopped) this.ondetails(details);
        this.detailed = wanted;
      }
    } catch (error) {
      this.onerror(error);
    }
    this.fetching = false;
  }

  // Catches up with another tab, and notices a server that has stopped.
  async look() {
    if (this.busy || this.stopped) return;
    try {
      const known = this.revision, { revision } = await requestJson(`${this.address}/revision`);
      if (revision === known) return;
      const state = await requestJson(`${this.address}/state`);
      if (!this.busy && known === this.revision) this.take(state, "elsewhere");
    } catch (error) {
      this.onerror(error);
    }
  }
}
