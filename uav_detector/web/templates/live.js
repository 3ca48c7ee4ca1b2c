"use strict";
// The live page. live_connection.py and live_messages.py define the protocol.
const WHOLE_MESSAGE = 0, LAST_CHUNK = 2;
const LINK_TIMEOUT_MS = 6000, RECONNECT_DELAY_MS = 1000, STALE_FRAME_SECONDS = 3;
const ALERT_REPEAT_MS = 10000, RENDER_DELAY_MS = 50, PAGE_SIZE = 100;
const find = selector => document.querySelector(selector);
const state = {
  session: undefined,
  firstRevision: 0, // what was found before this page opened raises no alert
  revisions: {},
  sightings: new Map(),
  ranked: [],
  track: [],
  status: { health: {} },
  selectedId: undefined,
  alertIds: [], // not yet acknowledged, newest first
  listLength: PAGE_SIZE,
};
const map = createLiveMap(find("#map"), state, sighting => selectSighting(sighting, true));
let frame, audioContext, renderTimer, alertTimer, lastToneTime = -Infinity, wasConnected = false;

function connect() {
  const socket = new WebSocket(`ws://${location.host}/live/socket`);
  let receivedBytes = 0, chunks = [], watchdog;
  function reconnect() {
    clearTimeout(watchdog);
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
    showLinkState(false);
    setTimeout(connect, RECONNECT_DELAY_MS);
  }
  function resetWatchdog() {
    clearTimeout(watchdog);
    watchdog = setTimeout(reconnect, LINK_TIMEOUT_MS);
  }
  socket.binaryType = "arraybuffer";
  socket.onclose = reconnect;
  socket.onopen = () => {
    const { session, revisions, track } = state;
    socket.send(JSON.stringify({ session, revisions, trackLength: track.length }));
  };
  socket.onmessage = ({ data }) => {
    resetWatchdog();
    receivedBytes += data.byteLength;
    socket.send(JSON.stringify([receivedBytes, !document.hidden]));
    const bytes = new Uint8Array(data), payload = bytes.subarray(1);
    if (bytes[0] === WHOLE_MESSAGE) return handleMessage(payload);
    chunks.push(payload);
    if (bytes[0] !== LAST_CHUNK) return;
    new Blob(chunks).arrayBuffer().then(buffer => handleMessage(new Uint8Array(buffer)));
    chunks = [];
  };
  resetWatchdog();
}

function handleMessage(bytes) {
  const headerLength = bytes.indexOf(10);
  const header = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headerLength)));
  const jpeg = new Blob([bytes.subarray(headerLength + 1)], { type: "image/jpeg" });
  if (header.type === "frame") return showFrame(header, jpeg);
  if (header.type === "hello") beginSession(header);
  if (header.type === "status") showStatus(header);
  if (header.type === "track") state.track.push(...header.points);
  if (header.type === "sighting") updateSighting(header, jpeg);
  scheduleRender();
}

function beginSession({ session, revision }) {
  if (session === state.session) return;
  // After a restart of the server, everything that it finds is new to this page.
  const firstRevision = state.session ? 0 : revision;
  for (const id of state.sightings.keys()) removeSighting(id);
  Object.assign(state, { session, firstRevision, revisions: {}, track: [] });
}

function removeSighting(id) {
  URL.revokeObjectURL(state.sightings.get(id)?.cropUrl);
  state.sightings.delete(id);
  state.alertIds = state.alertIds.filter(alertId => alertId !== id);
}

function updateSighting(header, jpeg) {
  state.revisions[header.id] = header.revision;
  if (header.isWithdrawn) return removeSighting(header.id);
  let { cropUrl, element, hasAlerted } = state.sightings.get(header.id) ?? {};
  if (jpeg.size) {
    URL.revokeObjectURL(cropUrl);
    cropUrl = URL.createObjectURL(jpeg);
  }
  if (!hasAlerted && header.alertRevision > state.firstRevision) {
    hasAlerted = true;
    state.alertIds.unshift(header.id);
    state.selectedId = header.id;
    soundAlert();
  }
  state.sightings.set(header.id, { ...header, cropUrl, element, hasAlerted });
}

function formatPosition({ point, coordinates }) {
  if (coordinates) return coordinates[find("#notation").value] ?? coordinates.DD;
  return point ? `x ${point[0]} m, y ${point[1]} m` : "No position";
}

function formatDetails(sighting) {
  return [
    sighting.point && `within ${Math.ceil(sighting.radius)} m`,
    sighting.isMoving && "moving",
    `score ${sighting.score.toFixed(2)}`,
    sighting.time && new Date(1000 * sighting.time).toLocaleTimeString(),
  ].filter(Boolean).join(" · ");
}

// Unchanged text is left alone, so that a selection of coordinates survives.
function fillCard(element, cropUrl, texts) {
  const image = element.querySelector("img");
  if (cropUrl && image.src !== cropUrl) image.src = cropUrl;
  element.querySelectorAll("p > *").forEach((child, index) => {
    if (child.textContent !== texts[index]) child.textContent = texts[index];
  });
}

function renderSighting(sighting) {
  const element = (sighting.element ??= find("#sighting-template").content.firstElementChild.cloneNode(true));
  const title = `${sighting.name} ${sighting.id}${sighting.isWeak ? " (weak evidence)" : ""}`;
  fillCard(element, sighting.cropUrl, [title, formatPosition(sighting), formatDetails(sighting)]);
  element.classList.toggle("person", sighting.isPerson);
  element.classList.toggle("weak", sighting.isWeak);
  element.classList.toggle("selected", sighting.id === state.selectedId);
  element.onclick = element.onfocus = () => selectSighting(sighting, false);
  return element;
}

function scheduleRender() {
  renderTimer ??= setTimeout(render, RENDER_DELAY_MS);
}

function render() {
  renderTimer = undefined;
  state.ranked = [...state.sightings.values()].sort(
    (a, b) => b.isPerson - a.isPerson || a.isWeak - b.isWeak || b.id - a.id,
  );
  const list = find("#sightings ol"), elements = state.ranked.slice(0, state.listLength).map(renderSighting);
  elements.forEach((element, index) => {
    if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
  });
  while (list.children.length > elements.length) list.lastChild.remove();
  find("#more").hidden = state.ranked.length <= state.listLength;
  const personCount = state.ranked.filter(({ isPerson, isWeak }) => isPerson && !isWeak).length;
  const otherCount = state.ranked.length - personCount;
  find("#sightings h2 small").textContent = [
    state.ranked.length ? `${personCount} possible ${personCount === 1 ? "person" : "people"}` : "none yet",
    otherCount && `${otherCount} other`,
    state.status.backlog > PAGE_SIZE && `${state.status.backlog} loading`,
  ].filter(Boolean).join(", ");
  renderAlert();
  map.draw();
}

function renderAlert() {
  const sighting = state.sightings.get(state.alertIds[0]), moreCount = state.alertIds.length - 1;
  find("#alert").hidden = !sighting;
  document.title = document.title.replace(/^(\(\d+\) )?/, sighting ? `(${moreCount + 1}) ` : "");
  if (!sighting) return;
  find("#alert").dataset.id = sighting.id;
  fillCard(find("#alert"), sighting.cropUrl, [
    `New: ${sighting.name} ${sighting.id}`,
    formatPosition(sighting),
    formatDetails(sighting) + (moreCount ? ` · ${moreCount} more new` : ""),
  ]);
}

function selectSighting(sighting, shouldScroll) {
  state.selectedId = sighting.id;
  map.centreOn(sighting.point);
  state.listLength = Math.max(state.listLength, state.ranked.findIndex(({ id }) => id === sighting.id) + 1);
  render();
  if (shouldScroll) state.sightings.get(sighting.id)?.element.scrollIntoView({ block: "nearest" });
}

function playTones(frequencies) {
  if (audioContext?.state !== "running") return;
  frequencies.forEach((frequency, index) => {
    const oscillator = new OscillatorNode(audioContext, { type: "triangle", frequency });
    const start = audioContext.currentTime + 0.2 * index;
    oscillator.connect(audioContext.destination);
    oscillator.start(start);
    oscillator.stop(start + 0.16);
  });
}

// The alert repeats until it is acknowledged. People who arrive together sound once.
function soundAlert() {
  clearTimeout(alertTimer);
  if (!state.alertIds.length) return;
  alertTimer = setTimeout(soundAlert, ALERT_REPEAT_MS);
  if (performance.now() - lastToneTime < 800) return;
  lastToneTime = performance.now();
  playTones([880, 1320, 880, 1320]);
  if (audioContext) navigator.vibrate?.([300, 100, 300]);
}

function showSoundState() {
  const isOn = audioContext?.state === "running";
  find("#sound").setAttribute("aria-pressed", isOn);
  find("#sound").textContent = isOn ? "Sound is on" : "Turn on sound";
}

// A browser plays sound only after a click.
async function toggleSound() {
  const wasOn = audioContext?.state === "running";
  audioContext?.close();
  audioContext = wasOn ? undefined : new AudioContext();
  if (audioContext) {
    if (navigator.audioSession) navigator.audioSession.type = "playback"; // despite iOS's silent switch
    audioContext.onstatechange = showSoundState;
    await audioContext.resume();
    playTones([880]);
  }
  showSoundState();
}

function showLinkState(isConnected) {
  if (wasConnected && !isConnected) playTones([440, 330, 220]);
  wasConnected = isConnected;
  const levels = Object.values(state.status.health).map(([level]) => level);
  const problemCount = levels.filter(Boolean).length;
  const summary = problemCount ? `${problemCount} ${problemCount === 1 ? "warning" : "warnings"}` : "Connected";
  find("#link").textContent = isConnected ? summary : "Offline";
  find("#link").dataset.level = isConnected ? Math.min(Math.max(0, ...levels), 2) : 2;
  find("#link-lost").hidden = isConnected;
  if (!isConnected) showVideoMessage("No connection");
}

function showVideoMessage(text) {
  Object.assign(find("#video .overlay"), { textContent: text, hidden: !text });
}

function showStatus(status) {
  state.status = status;
  showLinkState(true);
  const rows = Object.entries(status.health).sort(([, a], [, b]) => b[0] - a[0]);
  find("#health").hidden = !rows.length;
  find("#health ul").replaceChildren(...rows.map(([name, [level, message]]) => {
    const item = document.createElement("li");
    item.dataset.level = Math.min(level, 2);
    item.textContent = `${name}: ${message}`;
    return item;
  }));
  showVideoState();
}

function showVideoState() {
  const { frameAge, health } = state.status, [level, message] = health.camera ?? [];
  const cause = level ? `: ${message}` : "";
  if (frameAge > STALE_FRAME_SECONDS) showVideoMessage(`No video for ${Math.round(frameAge)} s${cause}`);
  else showVideoMessage(frame ? "" : `Waiting for video${cause}`);
}

async function showFrame(header, jpeg) {
  const image = await createImageBitmap(jpeg);
  frame?.image.close();
  frame = { ...header, image };
  find("#video").style.setProperty("--aspect-ratio", header.size.join(" / "));
  find("#video .caption").textContent = [
    header.isSimulated && "SIMULATED: a drawn scene, not camera footage",
    image.width < Math.min(header.size[0], 480) && "Slow link: video reduced, detection unaffected",
  ].filter(Boolean).join(" · ");
  if (wasConnected) showVideoState();
  drawFrame();
}

function drawFrame() {
  if (!frame) return;
  const canvas = find("#video canvas"), context = resetCanvas(canvas), [width, height] = frame.size;
  const scale = Math.min(canvas.clientWidth / width, canvas.clientHeight / height), margin = 3;
  context.translate((canvas.clientWidth - scale * width) / 2, (canvas.clientHeight - scale * height) / 2);
  context.drawImage(frame.image, 0, 0, scale * width, scale * height);
  for (const [x1, y1, x2, y2, name, id] of frame.boxes) {
    const colour = name === "person" ? "#ff5050" : "#50c8ff";
    const [left, top] = [scale * x1 - margin, scale * y1 - margin];
    Object.assign(context, { strokeStyle: colour, lineWidth: 2 });
    context.strokeRect(left, top, scale * (x2 - x1) + 2 * margin, scale * (y2 - y1) + 2 * margin);
    // A label that the edge cuts off would read as another id.
    const label = id ? `${name} ${id}` : name, maxLeft = scale * width - context.measureText(label).width - margin;
    drawLabel(context, label, Math.max(Math.min(left, maxLeft), 0), Math.max(top - 4, 12), colour, "#000");
  }
}

find("#sound").onclick = toggleSound;
find("#notation").onchange = render;
find("#link").onclick = () => find("#health").scrollIntoView();
find("#alert button").onclick = () => {
  state.alertIds = state.alertIds.filter(id => id !== Number(find("#alert").dataset.id));
  state.selectedId = state.alertIds[0] ?? state.selectedId;
  render();
};
find("#more").onclick = () => {
  state.listLength += PAGE_SIZE;
  render();
};
new ResizeObserver(drawFrame).observe(find("#video"));
connect();
