"use strict";
// The live map: track, footprint and sightings on a metric grid. It needs no map tiles.
// A point is [x, y] in the pose's frame, or [x, y, latitude, longitude].

// Matches the canvas to its box, clears it, and returns a context in CSS pixels.
function resetCanvas(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "600 13px system-ui, sans-serif";
  context.lineJoin = "round";
  return context;
}

function drawLabel(context, text, x, y, colour, outlineColour) {
  Object.assign(context, { fillStyle: colour, strokeStyle: outlineColour, lineWidth: 3 });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function createLiveMap(element, state, onPick) {
  const METRES_PER_DEGREE = 111320, MIN_SPAN_METRES = 60, MAX_LABELS = 60, PICK_PIXELS = 20;
  const canvas = element.querySelector("canvas");
  let origin; // the first geodetic point; once there is one, only geodetic points are drawn
  let view = { east: 0, north: 0, scale: 1 }, isFitted = true, drag;

  function toMetres(point) {
    if (!point || (origin && point.length < 4)) return undefined;
    if (!origin) return point;
    const degreesEast = ((point[3] - origin[3] + 540) % 360) - 180;
    const east = degreesEast * Math.cos((origin[2] * Math.PI) / 180);
    return [east * METRES_PER_DEGREE, (point[2] - origin[2]) * METRES_PER_DEGREE];
  }

  function toPixels(point) {
    const metres = toMetres(point);
    return metres && [
      canvas.clientWidth / 2 + (metres[0] - view.east) * view.scale,
      canvas.clientHeight / 2 - (metres[1] - view.north) * view.scale,
    ];
  }

  function fitView(points) {
    const [east, north] = [0, 1].map(axis => {
      const low = points.reduce((value, point) => Math.min(value, point[axis]), Infinity);
      const high = points.reduce((value, point) => Math.max(value, point[axis]), -Infinity);
      return { centre: (low + high) / 2, span: 1.25 * Math.max(high - low, MIN_SPAN_METRES) };
    });
    const scale = Math.min(canvas.clientWidth / east.span, canvas.clientHeight / north.span);
    view = { east: east.centre, north: north.centre, scale };
  }

  function tracePath(context, points) {
    context.beginPath();
    points.map(toPixels).forEach((pixel, index, pixels) => {
      if (pixel) context[pixels[index - 1] ? "lineTo" : "moveTo"](...pixel);
    });
  }

  function traceCircle(context, pixel, radius) {
    context.beginPath();
    context.arc(...pixel, radius, 0, 2 * Math.PI);
  }

  function drawGrid(context) {
    const width = canvas.clientWidth, height = canvas.clientHeight;
    const power = 10 ** Math.floor(Math.log10(110 / view.scale));
    const metres = [5, 2, 1].map(factor => factor * power).find(size => size * view.scale <= 110);
    const step = metres * view.scale;
    context.fillStyle = "#d5dae2";
    for (let x = (width / 2 - view.east * view.scale) % step; x < width; x += step) {
      context.fillRect(x, 0, 1, height);
    }
    for (let y = (height / 2 + view.north * view.scale) % step; y < height; y += step) {
      context.fillRect(0, y, width, 1);
    }
    const legend = `Grid ${metres} m, ${origin ? "north is up" : "no satellite fix"}`;
    drawLabel(context, legend, 8, height - 8, "#5b6778", "#e9ecf0");
  }

  function drawSighting(context, sighting) {
    const pixel = toPixels(sighting.point), isSelected = sighting.id === state.selectedId;
    if (!pixel) return;
    const colour = sighting.isPerson ? "#e02020" : "#2070e0";
    context.fillStyle = `${colour}22`;
    traceCircle(context, pixel, sighting.radius * view.scale);
    context.fill();
    context.fillStyle = sighting.isWeak ? "#fff" : colour;
    context.strokeStyle = isSelected ? "#ffd400" : sighting.isWeak ? colour : "#fff";
    context.lineWidth = isSelected ? 4 : 2;
    traceCircle(context, pixel, isSelected ? 8 : 5);
    context.fill();
    context.stroke();
  }

  // Two overlapping ids would read as a third, so the later one is omitted.
  function drawIds(context) {
    const drawn = [], selected = state.sightings.get(state.selectedId);
    for (const { id, point } of selected ? [selected, ...state.ranked] : state.ranked) {
      const [x, y] = toPixels(point) ?? [-1, -1], width = context.measureText(id).width + 8;
      const isInView = x >= 0 && y >= 0 && x <= canvas.clientWidth && y <= canvas.clientHeight;
      const overlaps = label => Math.abs(label.y - y) < 14 && x < label.x + label.width && label.x < x + width;
      if (!isInView || drawn.some(overlaps)) continue;
      drawLabel(context, id, x + 9, y - 5, "#1c2430", "#fff");
      if (drawn.push({ x, y, width }) === MAX_LABELS) break;
    }
  }

  function draw() {
    const { camera, footprint = [] } = state.status;
    const points = [camera, ...footprint, ...state.track, ...state.ranked.map(({ point }) => point)];
    origin ??= points.find(point => point?.length === 4);
    const metres = points.map(toMetres).filter(Boolean), context = resetCanvas(canvas);
    element.querySelector(".overlay").hidden = metres.length > 0;
    element.querySelector(".zoom").hidden = !metres.length;
    if (!metres.length || !canvas.clientWidth) return;
    if (isFitted) fitView(metres);
    drawGrid(context);
    Object.assign(context, { fillStyle: "#20c05038", strokeStyle: "#27548f", lineWidth: 2 });
    tracePath(context, footprint);
    context.fill();
    tracePath(context, [...state.track, camera]);
    context.stroke();
    const pixel = toPixels(camera);
    if (pixel) {
      context.fillStyle = "#27548f";
      context.fillRect(pixel[0] - 5, pixel[1] - 5, 10, 10);
      drawLabel(context, "drone", pixel[0] - 20, pixel[1] + 18, "#27548f", "#fff");
    }
    for (const sighting of [...state.ranked].reverse()) drawSighting(context, sighting);
    drawIds(context);
  }

  function zoomBy(factor) {
    isFitted = !factor;
    view.scale = Math.min(Math.max(view.scale * factor, 1e-4), 50);
    draw();
  }

  // A finger scrolls the page, until the user has zoomed the map.
  canvas.onpointerdown = event => {
    canvas.setPointerCapture(event.pointerId);
    drag = { last: event, distance: 0 };
  };
  canvas.onpointermove = event => {
    if (!event.buttons || !drag || (isFitted && event.pointerType === "touch")) return;
    const [right, down] = [event.clientX - drag.last.clientX, event.clientY - drag.last.clientY];
    drag = { last: event, distance: drag.distance + Math.hypot(right, down) };
    view.east -= right / view.scale;
    view.north += down / view.scale;
    zoomBy(1);
  };
  canvas.onclick = event => {
    const distances = state.ranked.map(({ point }) => {
      const pixel = toPixels(point);
      return pixel ? Math.hypot(pixel[0] - event.offsetX, pixel[1] - event.offsetY) : Infinity;
    });
    const nearest = distances.reduce((a, b) => Math.min(a, b), Infinity);
    if (nearest < PICK_PIXELS && drag.distance < 6) onPick(state.ranked[distances.indexOf(nearest)]);
  };
  canvas.onwheel = event => {
    event.preventDefault();
    zoomBy(event.deltaY < 0 ? 1.25 : 0.8);
  };
  for (const button of element.querySelectorAll("[data-zoom]")) {
    button.onclick = () => {
      zoomBy(Number(button.dataset.zoom));
      canvas.style.touchAction = isFitted ? "" : "none";
    };
  }
  new ResizeObserver(draw).observe(element);

  return {
    draw,
    centreOn(point) {
      const metres = toMetres(point);
      if (metres) [view.east, view.north] = metres;
    },
  };
}
