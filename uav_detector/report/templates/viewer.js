// Pans and zooms an image in its original pixel coordinates.
function createImageViewer(element) {
  function createSvgElement(name, attributes) {
    const node = document.createElementNS("http://www.w3.org/2000/svg", name);
    for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
    return node;
  }
  const createImage = (href, [x, y, right, bottom]) => createSvgElement(
    "image", { href, x, y, width: right - x, height: bottom - y, preserveAspectRatio: "none" });

  const BOX_PADDING_PIXELS = 6; // on the screen, so that the outline never covers the object
  const svg = createSvgElement("svg", { role: "img" });
  let bounds = [0, 0, 1, 1], outlines = [];
  element.classList.add("image-viewer");
  element.append(svg);

  function drawImage(viewBox, scale) {
    svg.setAttribute("viewBox", viewBox.join(" "));
    const padding = BOX_PADDING_PIXELS / scale;
    for (const [path, [left, top, right, bottom]] of outlines) {
      path.setAttribute("d",
        `M${left - padding} ${top - padding}H${right + padding}V${bottom + padding}H${left - padding}Z`);
    }
  }

  const viewport = createViewport(element, {
    getBounds: () => bounds,
    maxScale: 40,
    onDraw: drawImage,
    onClick(x, y) {
      if (x >= 0 && y >= 0 && x < bounds[2] && y < bounds[3]) viewer.onPick?.(x, y);
    },
  });
  const viewer = {
    onPick: null,
    zoomBy: viewport.zoomBy,
    // `region` is [left, top, right, bottom]; without it, the whole image is shown.
    showRegion: region => viewport.fitBounds(
      region && [region[0], region[1], region[2] - region[0], region[3] - region[1]]),
    // A box is [left, top, right, bottom], with an optional CSS colour as its fifth element.
    setBoxes(boxes) {
      for (const [path] of outlines) path.remove();
      outlines = boxes.map(box => [createSvgElement("path", { stroke: box[4] ?? "#ffd400" }), box]);
      svg.append(...outlines.map(([path]) => path));
      viewport.requestDraw();
    },
    // `overlays` are [{ url, region }], drawn in order over the image at `url`.
    show({ url, width, height, boxes = [], overlays = [] }) {
      bounds = [0, 0, width, height];
      svg.replaceChildren(
        ...[{ url, region: bounds }, ...overlays].filter(layer => layer.url)
          .map(layer => createImage(layer.url, layer.region)));
      viewer.setBoxes(boxes);
      viewport.fitBounds();
    },
  };
  return viewer;
}
