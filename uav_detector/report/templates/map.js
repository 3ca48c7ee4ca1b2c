// One site's map. Pins are drawn on a canvas over the SVG, which stays fast with thousands.
const PIN_COLOURS = { confirmed: "#12a03c", rejected: "#8a929e", conflict: "#9a30d0" };
const MAX_PIN_COUNT = 300, PIN_CELL_PIXELS = 20;
const MAX_LABEL_COUNT = 60, LABEL_GAP_PIXELS = 8, LABEL_OFFSET_PIXELS = 9;
const PICK_RADIUS_PIXELS = 20, SCALE_BAR_PIXELS = 120;

// `getPins` returns the items to draw, most important first.
function createMap(element, { getPins, getSelected, onPick }) {
  const svg = element.querySelector("svg"), canvas = element.querySelector("canvas");
  const bounds = svg.getAttribute("viewBox").split(" ").map(Number);
  let isPrinting = false, pins = []; // those that are drawn
  svg.querySelector(".pins").remove();

  function drawPin(context, pin, [x, y], scale, isSelected) {
    const traceCircle = radius => {
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
    };
    const colour = PIN_COLOURS[pin.status] ?? pin.colour, isRejected = pin.status === "rejected";
    if (isSelected) {
      context.fillStyle = "#ffd400";
      context.strokeStyle = "#1c2430";
      context.lineWidth = 1;
      traceCircle(12);
      context.fill();
      context.stroke();
    }
    if (pin.radius * scale > 7 && !isRejected) {
      context.strokeStyle = colour;
      context.lineWidth = isSelected ? 3 : 1;
      traceCircle(pin.radius * scale);
      context.stroke();
    }
    const isHollow = pin.is_weak && !(pin.status in PIN_COLOURS);
    const isConfirmed = pin.status === "confirmed";
    context.fillStyle = isHollow ? "#fff" : colour;
    context.strokeStyle = isHollow ? colour : "#fff";
    context.lineWidth = isRejected ? 1 : 2;
    traceCircle(isConfirmed ? 8 : isRejected ? 3 : 5);
    context.fill();
    context.stroke();
    if (isConfirmed) { // a tick, so that the status does not depend on colour vision
      context.strokeStyle = "#fff";
      context.stroke(new Path2D(`M${x - 4} ${y}l3 3l5 -6`));
    }
  }

  // Skips a label that would overlap one of `labelBoxes`, since two ids would read as a third.
  function drawLabel(context, pin, [x, y], labelBoxes) {
    const width = context.measureText(pin.key).width + LABEL_GAP_PIXELS;
    const overlaps = box => x < box.x + box.width && box.x < x + width && Math.abs(y - box.y) < 12;
    if (labelBoxes.length === MAX_LABEL_COUNT || labelBoxes.some(overlaps)) return;
    labelBoxes.push({ x, y, width });
    context.strokeStyle = "#fff";
    context.fillStyle = "#1c2430";
    context.lineWidth = 3;
    context.strokeText(pin.key, x + LABEL_OFFSET_PIXELS, y - 4);
    context.fillText(pin.key, x + LABEL_OFFSET_PIXELS, y - 4);
  }

  function drawScaleBar(scale) {
    const power = 10 ** Math.floor(Math.log10(SCALE_BAR_PIXELS / scale));
    const metres = [5, 2, 1].map(n => n * power).find(n => n * scale <= SCALE_BAR_PIXELS) ?? power;
    const bar = element.querySelector(".scale");
    bar.style.width = `${100 * metres * scale / element.clientWidth}%`;
    bar.textContent = metres < 1000 ? `${+metres.toPrecision(1)} m` : `${metres / 1000} km`;
  }

  function drawMap(viewBox, scale) {
    const [left, top, width, height] = viewBox;
    svg.setAttribute("viewBox", viewBox.join(" "));
    canvas.width = element.clientWidth * devicePixelRatio;
    canvas.height = element.clientHeight * devicePixelRatio;
    const context = canvas.getContext("2d");
    // Without a readback, Chromium prints the canvas with an opaque white background.
    if (isPrinting) context.getImageData(0, 0, 1, 1);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "600 12px system-ui";
    context.lineJoin = "round";
    const toScreen = ({ point: [x, y] }) => [(x - left) * scale, (y - top) * scale];
    const isVisible = ({ point: [x, y], radius }) =>
      x + radius > left && x - radius < left + width && y + radius > top && y - radius < top + height;
    const visiblePins = getPins().filter(isVisible), occupiedCells = new Set();
    const selected = !isPrinting && visiblePins.find(pin => pin === getSelected());
    // Past MAX_PIN_COUNT, a cell of the screen shows only its most important pin.
    pins = visiblePins.filter((pin, index) => {
      const [column, row] = toScreen(pin).map(value => Math.floor(value / PIN_CELL_PIXELS));
      const cell = row * canvas.width + column, isFree = !occupiedCells.has(cell);
      occupiedCells.add(cell);
      return isFree || index < MAX_PIN_COUNT;
    });
    for (const pin of [...pins].reverse()) drawPin(context, pin, toScreen(pin), scale, false);
    if (selected) drawPin(context, selected, toScreen(selected), scale, true);
    const labelBoxes = [];
    for (const pin of [selected, ...pins.filter(pin => pin.status !== "rejected")].filter(Boolean)) {
      drawLabel(context, pin, toScreen(pin), labelBoxes);
    }
    element.querySelector(".pin-count").textContent = pins.length < visiblePins.length
      ? `${pins.length} of ${visiblePins.length} pins: zoom in for the rest` : "";
    drawScaleBar(scale);
  }

  function pickPin(x, y, scale) {
    const measurePixels = ({ point }) => Math.hypot(point[0] - x, point[1] - y) * scale;
    const [nearest] = pins.filter(pin => measurePixels(pin) < PICK_RADIUS_PIXELS)
      .sort((a, b) => measurePixels(a) - measurePixels(b));
    if (nearest) onPick(nearest);
  }

  const viewport = createViewport(
    canvas, { getBounds: () => bounds, maxScale: 100, onDraw: drawMap, onClick: pickPin });
  for (const button of element.querySelectorAll("[data-zoom]")) {
    const factor = Number(button.dataset.zoom);
    button.onclick = () => (factor ? viewport.zoomBy(factor) : viewport.fitBounds());
  }
  viewport.fitBounds();

  return {
    ...viewport,
    // The print layout has a 5:4 map, and the SVG and the canvas must both have that shape.
    setPrinting(value) {
      isPrinting = value;
      element.style.height = isPrinting ? `${0.8 * element.clientWidth}px` : "";
      viewport.fitBounds();
      element.style.height = "";
    },
  };
}

// Shows one of the page's sites at a time, and creates each map on first use.
function createSiteMaps(root, { getPins, getSelected, onPick }) {
  const sites = [...root.querySelectorAll(".site")], maps = new Map();
  const buttons = [...root.querySelectorAll("[data-site]")];
  let currentIndex = 0;

  function getMap(index) {
    if (!maps.has(index)) {
      const options = { getPins: () => getPins(index), getSelected, onPick };
      maps.set(index, createMap(sites[index].querySelector(".map"), options));
    }
    return maps.get(index);
  }

  function showSite(index) {
    sites[currentIndex].classList.remove("current");
    buttons[currentIndex]?.setAttribute("aria-pressed", false);
    currentIndex = index;
    sites[index].classList.add("current");
    buttons[index]?.setAttribute("aria-pressed", true);
    return getMap(index);
  }

  for (const button of buttons) button.onclick = () => showSite(Number(button.dataset.site));
  if (sites.length) showSite(0);

  return {
    requestDraw: () => maps.get(currentIndex)?.requestDraw(),
    revealPoint: (index, point) => showSite(index).revealPoint(...point),
    showBounds: (index, bounds) => showSite(index).fitBounds(bounds),
    getState: () => maps.has(currentIndex) && {
      index: currentIndex, origin: sites[currentIndex].dataset.origin, ...getMap(currentIndex).getState(),
    },
    setState(state) {
      if (state && sites[state.index]?.dataset.origin === state.origin) showSite(state.index).setState(state);
    },
    setPrinting(isPrinting) {
      sites.forEach((site, index) => {
        site.classList.add("current"); // a hidden map has no size to draw at
        getMap(index).setPrinting(isPrinting);
        site.classList.toggle("current", index === currentIndex);
      });
    },
  };
}
