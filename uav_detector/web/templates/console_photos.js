"use strict";
// The Photos page: every original photo in turn, and marking a person whom the detector missed.
const PHOTO_FILTERS = { all: () => true, empty: ({ boxes }) => !boxes.length, detected: ({ boxes }) => boxes.length > 0 };
const MARK_COLOUR = "#20e060", PICK_COLOUR = "#ff40ff";
const HINT = "Zoom with the wheel or two fingers. Click or tap a person whom the detector missed.";
const photoViewer = createImageViewer(findElement("#photo-stage")), markForm = findElement("#mark");
const getPhotoKey = ({ flight, source, page }) => encodeURIComponent(`${flight}/${page}/${source}`);
let allPhotos = [], photos = [], currentPhoto, photoUrl, pickedPoint, flightsVersion;

function drawBoxes() {
  const { boxes, marks } = currentPhoto, { x, y } = pickedPoint ?? {};
  photoViewer.setBoxes([
    ...boxes,
    ...marks.map(box => [...box, MARK_COLOUR]),
    ...(pickedPoint ? [[x - 4, y - 4, x + 4, y + 4, PICK_COLOUR]] : []),
  ]);
}

function showHint(isMarked, ...children) {
  findElement("#photo-hint").classList.toggle("marked", isMarked);
  findElement("#photo-hint").replaceChildren(...children);
}

function showPhotoNumber(number) {
  findElement("#photo-number").value = number;
  findElement("#photo-count").textContent = photos.length;
  findElement("#previous").disabled = number <= 1;
  findElement("#next").disabled = number >= photos.length;
}

async function showPhoto(index) {
  const photo = (currentPhoto = photos[Math.min(Math.max(index, 0), photos.length - 1)]);
  const number = photos.indexOf(photo) + 1, status = findElement("#photo-status");
  showPhotoNumber(number);
  findElement("#photo-caption").textContent = !photo ? "" : [
    `Flight ${photo.flight}`, photo.source, photo.page && `page ${photo.page + 1}`, photo.time,
    photo.boxes.length ? `${photo.boxes.length} detected, in yellow` : "no detection",
  ].filter(Boolean).join(" · ");
  URL.revokeObjectURL(photoUrl);
  photoUrl = undefined;
  markForm.reset();
  showHint(false, HINT);
  photoViewer.show({ width: 1, height: 1 });
  status.textContent = photo ? "Loading…" : "No photo matches the filter.";
  if (!photo) return;
  history.replaceState(null, "", `#${getPhotoKey(photo)}`);
  await waitMilliseconds(50); // a held arrow key requests only the photo at which it stops
  try {
    const blob = photo === currentPhoto && await (await sendRequest(getOriginalPhotoUrl(photo))).blob();
    if (photo !== currentPhoto) return;
    [photoUrl, status.textContent] = [URL.createObjectURL(blob), ""];
    photoViewer.show({ url: photoUrl, width: photo.width, height: photo.height });
    drawBoxes();
    if (photos[number]) new Image().src = getOriginalPhotoUrl(photos[number]); // fills the cache
  } catch (error) {
    if (photo === currentPhoto) status.textContent = error.message;
  }
}

function filterPhotos() {
  const flight = Number(findElement("#flight-filter").value), matches = PHOTO_FILTERS[findElement("#photo-filter").value];
  photos = allPhotos.filter(photo => matches(photo) && (!flight || photo.flight === flight));
  return photos.findIndex(photo => `#${getPhotoKey(photo)}` === location.hash);
}

function stepPhoto(step) {
  const index = photos.indexOf(currentPhoto) + step;
  if (photos[index]) showPhoto(index);
}

function formatGroundPosition({ coordinates, radius }) {
  return coordinates
    ? `${coordinates.DD}, within ${Math.ceil(radius)} m`
    : "No position: the photo lacks the metadata, or this point is near the horizon.";
}

photoViewer.onPick = async (x, y) => {
  if (!photoUrl) return;
  const point = (pickedPoint = { x, y });
  markForm.hidden = false;
  findElement("#mark-position").textContent = "";
  drawBoxes();
  const text = await requestJson(`/api/position?${new URLSearchParams(buildPhotoQuery(currentPhoto, point))}`)
    .then(formatGroundPosition, error => error.message);
  if (point === pickedPoint) findElement("#mark-position").textContent = text;
};
// The form goes to the half of the photo that the pointer is not in.
findElement("#photo-stage").addEventListener("click", ({ clientY, currentTarget }) => {
  const { top, height } = currentTarget.getBoundingClientRect();
  markForm.classList.toggle("at-top", clientY > top + height / 2);
});
markForm.onreset = () => {
  [markForm.hidden, pickedPoint] = [true, undefined];
  markForm.querySelector(".problem").textContent = "";
  if (photoUrl) drawBoxes();
};
markForm.onsubmit = createActionHandler(async () => {
  const photo = currentPhoto, position = findElement("#mark-position").textContent;
  const details = { ...pickedPoint, note: markForm.elements.note.value, reviewer: createReviewer().getName() };
  const { id, box } = await requestJson("/api/marks", buildPhotoQuery(photo, details));
  photo.marks.push(box);
  markForm.reset();
  if (id) showHint(true, `Added person ${id}. ${position} `, createElement("a", { href: `/review#${id}` }, "Show in Review"));
  else showHint(true, `Saved. ${position} It gets its number later: see the top of the page.`);
});

findElement("#previous").onclick = () => stepPhoto(-1);
findElement("#next").onclick = () => stepPhoto(1);
findElement("#photo-number").onchange = ({ target }) => showPhoto(Math.round(target.value) - 1);
findElement("#photo-filter").onchange = findElement("#flight-filter").onchange = ({ target }) => {
  filterPhotos();
  showPhoto(0);
  target.blur(); // so that the arrow keys step through photos
};
for (const button of document.querySelectorAll("[data-zoom]")) {
  button.onclick = () => (Number(button.dataset.zoom) ? photoViewer.zoomBy(Number(button.dataset.zoom)) : photoViewer.showRegion());
}
addEventListener("keydown", event => {
  const step = { ArrowRight: 1, j: 1, ArrowLeft: -1, k: -1 }[event.key];
  if (event.key === "Escape") markForm.reset();
  if (step && !event.target.matches("input, select") && !(event.altKey || event.ctrlKey || event.metaKey)) stepPhoto(step);
});

pollState(async state => {
  if (state.flightsVersion === flightsVersion) return;
  const shownPhoto = currentPhoto, loadedPhotos = await requestJson("/api/photos");
  // The photo on screen keeps its object, so that its zoom and an open mark survive.
  allPhotos = loadedPhotos.map(photo => (shownPhoto && getPhotoKey(photo) === getPhotoKey(shownPhoto) ? shownPhoto : photo));
  flightsVersion = state.flightsVersion;
  findElement("#no-photos").hidden = allPhotos.length > 0;
  findElement("#photo-browser").hidden = !allPhotos.length;
  const select = findElement("#flight-filter"), listed = [...select.options].map(({ value }) => Number(value));
  for (const { number, name } of state.flights) {
    if (!listed.includes(number) && allPhotos.some(({ flight }) => flight === number)) select.add(new Option(`${number}: ${name}`, number));
  }
  const index = filterPhotos();
  if (photos.includes(currentPhoto)) showPhotoNumber(index + 1);
  else showPhoto(index);
});
