"use strict";
// Pan, wheel zoom and pinch zoom of a plane whose y axis points down. `getBounds` returns its
// [left, top, width, height], `onDraw` receives the visible part, and `onClick` a point.
function createViewport(element, { getBounds, maxScale, onDraw, onClick }) {
  const CLICK_TOLERANCE_PIXELS = 6, pointers = new Map();
  let x = 0, y = 0, scale = 1; // the centre, and CSS pixels per unit
  let dragDistance = 0, isDrawPending = false, fittedBounds = null;

  const computeFitScale = ([, , width, height]) =>
    Math.min(element.clientWidth / width, element.clientHeight / height);
  const measureDistance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);

  function toPlane({ clientX, clientY }) {
    const rectangle = element.getBoundingClientRect();
    return [
      x + (clientX - rectangle.left - rectangle.width / 2) / scale,
      y + (clientY - rectangle.top - rectangle.height / 2) / scale,
    ];
  }

  function drawNow() {
    isDrawPending = false;
    if (!element.clientWidth || !element.clientHeight) return; // hidden
    if (fittedBounds) {
      const [left, top, width, height] = fittedBounds;
      [x, y, scale] = [left + width / 2, top + height / 2, computeFitScale(fittedBounds)];
    }
    const width = element.clientWidth / scale, height = element.clientHeight / scale;
    onDraw([x - width / 2, y - height / 2, width, height], scale);
  }

  function requestDraw() {
    if (!isDrawPending) requestAnimationFrame(drawNow);
    isDrawPending = true;
  }

  // The bounds stay fitted through resizes, until the user pans or zooms.
  function fitBounds(bounds = getBounds()) {
    fittedBounds = bounds;
    drawNow();
  }

  // The point under `pointer`, if given, keeps its position on the screen.
  function zoomBy(factor, pointer) {
    const [anchorX, anchorY] = pointer ? toPlane(pointer) : [x, y], previousScale = scale;
    const minScale = computeFitScale(getBounds()) / 2;
    scale = Math.max(Math.min(scale * factor, Math.max(maxScale, scale)), minScale);
    x = anchorX + (x - anchorX) * previousScale / scale;
    y = anchorY + (y - anchorY) * previousScale / scale;
    fittedBounds = null;
    requestDraw();
  }

  function revealPoint(pointX, pointY) {
    const isVisible = Math.abs(pointX - x) * scale < element.clientWidth / 2
      && Math.abs(pointY - y) * scale < element.clientHeight / 2;
    if (!isVisible && fittedBounds !== getBounds()) [x, y, fittedBounds] = [pointX, pointY, null];
    requestDraw();
  }

  element.addEventListener("wheel", event => {
    event.preventDefault();
    const pixels = event.deltaMode ? 100 * Math.sign(event.deltaY) : event.deltaY;
    zoomBy(Math.exp(-Math.max(-100, Math.min(pixels, 100)) / 300), event);
  });
  element.addEventListener("pointerdown", event => {
    if (event.button) return;
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
    dragDistance = 0;
  });
  element.addEventListener("pointermove", event => {
    const previous = pointers.get(event.pointerId);
    if (!previous) return;
    const other = [...pointers.values()].find(pointer => pointer !== previous);
    if (other) {
      zoomBy(measureDistance(event, other) / (measureDistance(previous, other) || 1), other);
    } else {
      x -= (event.clientX - previous.clientX) / scale;
      y -= (event.clientY - previous.clientY) / scale;
    }
    dragDistance += measureDistance(event, previous);
    if (dragDistance) fittedBounds = null;
    pointers.set(event.pointerId, event);
    requestDraw();
  });
  for (const type of ["pointerup", "pointercancel"]) {
    element.addEventListener(type, event => pointers.delete(event.pointerId));
  }
  element.addEventListener("click", event => {
    if (dragDistance < CLICK_TOLERANCE_PIXELS) onClick?.(...toPlane(event), scale);
  });
  new ResizeObserver(drawNow).observe(element);

  return {
    fitBounds, zoomBy, revealPoint, requestDraw,
    getState: () => ({ x, y, scale, isFitted: fittedBounds === getBounds() }),
    setState(state) {
      ({ x, y, scale } = state);
      fittedBounds = state.isFitted ? getBounds() : null;
      drawNow();
    },
  };
}
