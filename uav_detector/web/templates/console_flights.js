"use strict";
// The Flights page: jobs, flights, live video and sharing. Only the operator's page has the forms.
const JOB_STATE_TEXTS = {
  queued: "Waiting for its turn.",
  finished: "Finished.",
  incomplete: "Not complete: some of it was NOT searched.",
  stopped: "Stopped: the rest was NOT searched.",
  failed: "It could not be added.",
};
const jobElements = new Map(), renderedValues = new Map();

// Rebuilds only after a change, so that a click or a text selection is not lost.
function renderChildren(element, value, createChildren) {
  const text = JSON.stringify(value);
  if (renderedValues.get(element) !== text) element.replaceChildren(...createChildren(value));
  renderedValues.set(element, text);
}

function createJobElement({ id }) {
  const element = findElement("#job-template").content.firstElementChild.cloneNode(true);
  for (const button of element.querySelectorAll("button")) {
    button.onclick = createActionHandler(() => requestJson(`/api/jobs/${id}/${button.value}`, {}));
  }
  findElement("#jobs").prepend(element);
  element.scrollIntoView({ block: "nearest" });
  jobElements.set(id, element);
  return element;
}

function renderJob(job) {
  const element = jobElements.get(job.id) ?? createJobElement(job), find = selector => element.querySelector(selector);
  const isRunning = job.state === "running", isActive = isRunning || job.state === "queued";
  const isWatchable = job.isLive && isActive, percent = job.fraction ? ` ${Math.floor(100 * job.fraction)}%` : "";
  element.dataset.state = job.state;
  find("h2").textContent = job.isLive ? `Live: ${job.name}` : job.name;
  find(".stage-text").textContent = isRunning ? job.stage + percent : JOB_STATE_TEXTS[job.state];
  find("progress").hidden = !isRunning || job.isLive;
  if (job.fraction) find("progress").value = job.fraction;
  else find("progress").removeAttribute("value");
  Object.assign(find("a"), {
    hidden: !isWatchable && job.state !== "finished",
    href: isWatchable ? "/live" : "/review",
    textContent: isWatchable ? "Watch" : "Review",
  });
  const isShown = { stop: isActive, resume: !isActive && !job.isLive && job.state !== "finished", dismiss: !isActive };
  for (const button of element.querySelectorAll("button")) button.hidden = !isShown[button.value];
  renderChildren(find("ul"), job.messages, messages => messages.map(text => createElement("li", {}, text)));
  renderChildren(find(".push-urls"), (isActive && job.pushUrls) || [], urls => urls.length ? [
    createElement("p", {}, "In the DJI app, open Transmission or Settings, then Live Streaming, choose RTMP, and enter:"),
    ...urls.map(url => createElement("code", {}, url)),
  ] : []);
}

function createFlightItem({ number, name, frameCount, isComplete }, isBusy) {
  const searched = frameCount || isComplete ? `${frameCount.toLocaleString("en")} images searched. ` : "";
  const remark = isBusy ? "Not complete yet." : "Not complete. A card or bag continues if you add it again.";
  return createElement("li", { value: number }, `${name}: ${searched}`, createElement("b", {}, isComplete ? "" : remark));
}

function renderFlights({ flights, downloads, jobs }) {
  const isBusy = jobs.some(({ state }) => state === "running");
  findElement("#no-flights").hidden = flights.length > 0;
  findElement("#results").hidden = !flights.length;
  renderChildren(findElement("#flight-list"), [flights, isBusy], () => flights.map(flight => createFlightItem(flight, isBusy)));
  renderChildren(findElement("#downloads"), downloads, names => names.length ? [
    "Download:", ...names.flatMap(name => [" ", createElement("a", { href: `/files/${name}` }, name)]),
  ] : []);
}

const readOptions = () => Object.fromEntries(new FormData(findElement("#options")));
const addFlight = path => requestJson("/api/jobs/replay", { path, ...readOptions() });

let shownShareUrls;
async function renderOperatorState({ cards, shareUrls }) {
  renderChildren(findElement("#cards"), cards, () => cards.map(path => createElement(
    "button", { className: "primary", onclick: createActionHandler(() => addFlight(path)) }, `Search the card ${path}`)));
  findElement("#browse").classList.toggle("primary", !cards.length);
  if (shownShareUrls !== shareUrls.join()) showSharing(await requestJson("/api/sharing"));
}

function showSharing(codes) {
  shownShareUrls = codes.map(({ url }) => url).join();
  findElement("#share").textContent = codes.length ? "Stop sharing" : "Share on this network";
  findElement("#share-codes").replaceChildren(...codes.map(({ url, qr }) => createElement(
    "figure", {}, createElement("img", { src: qr, alt: "QR code" }), createElement("figcaption", {}, url))));
}

function connectOperatorForms() {
  const liveForm = findElement("#live"), { source, url, modality } = liveForm.elements;
  findElement("#options").onsubmit = event => event.preventDefault();
  findElement("#browse").onclick = createActionHandler(createChooser({
    title: "Choose a card, a folder, a video or a bag", chooseLabel: "Search this folder", allowsFiles: true, onChoose: addFlight,
  }));
  url.oninput = () => { source.value = "address"; };
  liveForm.onsubmit = createActionHandler(async () => {
    const isPushed = source.value === "push";
    await requestJson("/api/jobs/live", { ...readOptions(), url: isPushed ? "rtmp://0.0.0.0" : url.value, modality: modality.value });
    if (!isPushed) location.assign("/live");
  });
  findElement("#share").onclick = createActionHandler(async () =>
    showSharing(await requestJson(`/api/sharing/${shownShareUrls ? "stop" : "start"}`, {})));
  findElement("#close-incident").onclick = createActionHandler(async () => {
    await requestJson("/api/incidents/close", {});
    location.reload();
  });
}

const isOperator = Boolean(findElement("#browse"));
if (isOperator) connectOperatorForms();
pollState(async state => {
  for (const [id, element] of jobElements) {
    if (!state.jobs.some(job => job.id === id)) element.remove();
  }
  state.jobs.forEach(renderJob);
  renderFlights(state);
  if (isOperator) await renderOperatorState(state);
});
