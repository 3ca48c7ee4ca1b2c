// The enlarged view of an item's images.
function createImageDialog(dialog, getOriginalUrl) {
  const CROP_SIDE = 96;
  const find = selector => dialog.querySelector(selector);
  const viewer = createImageViewer(find(".stage"));
  let item, imageIndex = 0, isWholeFrame = false;

  function showRegion(isWhole) {
    isWholeFrame = isWhole;
    const image = item.images[imageIndex];
    viewer.showRegion(isWhole || !image.hasFrame ? undefined : image.region);
    find("[data-action=toggleFrame]").textContent = isWhole ? "Zoom to the box" : "Whole frame";
  }

  // An image that the flight's record lacks, such as a manual mark's, has no stored size.
  function measureOriginal(image, url) {
    const original = Object.assign(new Image(), { src: url });
    original.onload = () => {
      image.size = [original.naturalWidth, original.naturalHeight];
      image.region = image.box.map((value, axis) => value + (axis < 2 ? -1 : 1) * CROP_SIDE);
      if (dialog.open && item.images[imageIndex] === image) showImage(imageIndex, isWholeFrame);
    };
  }

  function showImage(index, isWhole) {
    imageIndex = index;
    const image = item.images[index], crops = [...item.card.querySelectorAll(".crop")];
    const crop = crops[index].querySelector("img");
    const frameUrl = document.getElementById(image.frame_id)?.getAttribute("href");
    const url = image.flight
      && getOriginalUrl?.({ key: item.key, flight: image.flight, source: image.source, frame: image.frame });
    if (url && !image.size) measureOriginal(image, url);
    const originalUrl = image.size && url;
    const detail = { url: image.detail, region: image.region };
    image.hasFrame = Boolean(frameUrl || originalUrl || image.detail);
    if (image.hasFrame) {
      const [width, height] = image.size;
      // The embedded images stay visible if the original is slow or fails to load.
      const overlays = [detail, { url: originalUrl, region: [0, 0, width, height] }];
      viewer.show({ url: frameUrl, width, height, boxes: [image.box], overlays });
    } else {
      viewer.show({ url: crop.src, width: CROP_SIDE, height: CROP_SIDE });
    }
    const isReduced = frameUrl && !originalUrl && image.is_reduced;
    find("h2").textContent = item.label;
    find(".position").replaceChildren(item.card.querySelector(".coordinates")?.cloneNode(true) ?? "No position");
    find(".caption").textContent = [
      image.caption,
      isReduced && (image.detail ? "full resolution around the box only" : "reduced resolution"),
      !frameUrl && !originalUrl && "the whole frame is not in this report",
    ].filter(Boolean).join(" · ");
    find("[data-action=toggleFrame]").hidden = !frameUrl && !originalUrl;
    find("[data-action=nextImage]").hidden = crops.length < 2;
    showRegion(isWhole && Boolean(frameUrl || originalUrl));
  }

  return {
    isOpen: () => dialog.open,
    close: () => dialog.close(),
    zoomBy: viewer.zoomBy,
    open(newItem, index = 0, isWhole = dialog.open && isWholeFrame) {
      item = newItem;
      if (!dialog.open) dialog.showModal();
      showImage(index, isWhole);
      this.updateStatus();
    },
    updateStatus() {
      if (!dialog.open) return;
      dialog.dataset.status = item.status;
      find(".reviews").replaceChildren(...item.card.querySelector(".reviews").cloneNode(true).children);
    },
    toggleFrame() {
      if (!find("[data-action=toggleFrame]").hidden) showRegion(!isWholeFrame);
    },
    showNextImage: () => showImage((imageIndex + 1) % item.images.length, isWholeFrame),
  };
}
