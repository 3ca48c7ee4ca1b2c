"use strict";
// What the pages of `serve` share: requests, and polling of the incident's state.
const STATE_POLL_MS = 1000, REQUEST_TIMEOUT_MS = 120000;
const findElement = selector => document.querySelector(selector);
const pageIncidentId = findElement("#console-navigation")?.dataset.incident;
const waitMilliseconds = delay => new Promise(resolve => setTimeout(resolve, delay));

function createElement(name, properties = {}, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children);
  return element;
}

// A `body` makes it a POST. It rejects with the server's message.
async function sendRequest(path, body) {
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) }).catch(() => {
    throw new Error("No connection to the console. Check that it is running, and this device's network.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const requestJson = async (path, body) => (await sendRequest(path, body)).json();

// Returns an event handler that ignores events while `action` runs, and shows its error nearby.
function createActionHandler(action) {
  let isRunning = false;
  return async event => {
    event.preventDefault();
    if (isRunning) return;
    const problem = event.currentTarget.closest("section, dialog, #mark").querySelector(".problem");
    [isRunning, problem.textContent] = [true, ""];
    try {
      await action(event);
    } catch (error) {
      problem.textContent = error.message;
    }
    isRunning = false;
  };
}

function formatActivity({ jobs, pendingMarkCount }) {
  const job = jobs.find(({ state }) => state === "running");
  const progress = job?.fraction ? `: ${Math.floor(100 * job.fraction)}%` : "";
  return [
    job && (job.isLive ? "● Live video is on: alerts sound on the Live page" : `Adding ${job.name}${progress}`),
    pendingMarkCount && `${pendingMarkCount} marked, to be listed ${job ? "after this flight" : "once the incident can be written"}`,
  ].filter(Boolean).join(" · ");
}

async function pollState(onState) {
  for (;;) {
    let problem;
    try {
      const state = await requestJson("/api/state");
      if (state.incidentId !== pageIncidentId) throw new Error("Another incident is now open. Reload this page.");
      findElement("#console-activity").textContent = formatActivity(state);
      problem = state.problem;
      await onState(state);
    } catch (error) {
      problem = error.message;
    }
    findElement("#console-problem").textContent = problem;
    await waitMilliseconds(STATE_POLL_MS);
  }
}

function buildPhotoQuery({ flight, source, page = 0 }, extra = {}) {
  return { incident: pageIncidentId, flight, source, page, ...extra };
}

const getOriginalPhotoUrl = photo => `/original?${new URLSearchParams(buildPhotoQuery(photo))}`;
