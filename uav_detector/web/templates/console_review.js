"use strict";
// The report's review interface, with the incident as its store.
const REFRESH_IDLE_FACTOR = 10; // a refresh is followed by a pause this many times as long
const MIN_REFRESH_INTERVAL_MS = 3000;
let deliverReview, lastEntryId = "", reviewVersion, isRefreshing = false;
let contentVersion = findElement("#console-navigation").dataset.version;

const consoleReview = startReview(
  () => ({
    isShared: true,
    save: review => requestJson("/api/review", review),
    subscribe(onReview) { deliverReview = onReview; },
  }),
  {
    // A TIFF may have several pages, which a sighting does not distinguish.
    getOriginalUrl: ({ flight, source }) => (flight && /\.(jpe?g|png|bmp|webp|p[gp]m)$/i.test(source)
      ? getOriginalPhotoUrl({ flight: flight.replace("flight-", ""), source })
      : null),
  },
);

async function refreshPage(version) {
  const startTime = performance.now();
  isRefreshing = true;
  try {
    consoleReview.refresh(await (await sendRequest("/review")).text());
    contentVersion = version;
  } catch (error) {
    findElement("#console-problem").textContent = error.message;
  }
  await waitMilliseconds(Math.max(MIN_REFRESH_INTERVAL_MS, REFRESH_IDLE_FACTOR * (performance.now() - startTime)));
  isRefreshing = false;
}

pollState(async state => {
  if (state.contentVersion !== contentVersion && !isRefreshing && !document.hidden) refreshPage(state.contentVersion);
  if (state.reviewVersion === reviewVersion) return;
  const review = await requestJson(`/api/review?${new URLSearchParams({ after: lastEntryId })}`);
  deliverReview(review);
  [lastEntryId, reviewVersion] = [review.entries.at(-1)?.id ?? lastEntryId, state.reviewVersion];
});
if (location.hash) consoleReview.select(location.hash.slice(1));
