// Shows the review's state on the cards and in the headline.
const formatUtc = seconds => `${new Date(1000 * seconds).toISOString().slice(0, 16).replace("T", " ")} UTC`;

function describeEntry(entry, item) {
  const verdict = isStale(entry, item.revision) ? "rejected before the new evidence" : entry.verdict;
  const heading = [entry.reviewer || "Unnamed reviewer", verdict].filter(Boolean).join(": ");
  return entry.note ? `${heading} – ${entry.note}` : heading;
}

// The reviewer's own note is in the input. Other reviewers' entries are listed.
function updateCard(item, entries, reviewer) {
  const { card, status } = item;
  if (!card) return;
  card.dataset.status = status;
  card.dataset.note = item.note;
  card.classList.toggle("decided", entries.some(entry => entry.verdict && reviewer.isAuthor(entry)));
  const listed = entries.filter(
    entry => (entry.verdict || entry.note) && (isDisputed(status) || !reviewer.isAuthor(entry)));
  card.querySelector(".reviews").replaceChildren(...listed.map(
    entry => Object.assign(document.createElement("li"), { textContent: describeEntry(entry, item) })));
  const input = card.querySelector("input");
  if (input !== document.activeElement) input.value = joinNotes(entries.filter(reviewer.isAuthor));
}

// The same categories as `categorize_item` in items.py.
function categorizeItem({ status, is_person: isPerson, is_candidate: isCandidate }) {
  if (isCandidate && status !== "confirmed" && status !== "conflict") return "candidate";
  if (status === "rejected") return "rejected";
  if (!isPerson) return "other";
  return status === "confirmed" ? "confirmed" : "possible";
}

function updateHeadline(items) {
  for (const tile of document.querySelectorAll("[data-category]")) {
    const { category, singular, plural } = tile.dataset;
    const count = items.filter(
      item => (category === "disputed" ? isDisputed(item.status) : categorizeItem(item) === category)).length;
    tile.dataset.count = count;
    tile.querySelector("b").textContent = count.toLocaleString("en");
    tile.querySelector("span").textContent = count === 1 ? singular : plural;
  }
}

function formatTally(items) {
  const countItems = predicate => items.filter(item => predicate(item.status)).length.toLocaleString("en");
  const hiddenCount = items.filter(item => item.isFilteredOut).length;
  return `${countItems(status => status === "confirmed")} confirmed, `
    + `${countItems(status => status === "rejected")} rejected, ${countItems(needsReview)} to review`
    + (hiddenCount ? `; ${hiddenCount.toLocaleString("en")} hidden by the filter` : "");
}

const STATUS_FILTERS = {
  all: () => true,
  pending: needsReview,
  confirmed: status => status === "confirmed",
  rejected: status => status === "rejected",
  disputed: isDisputed,
};

// Offers the start of each flight but the first. With fewer than two flights, offers UTC days.
function updateDateOptions(select, flights, items) {
  const SECONDS_PER_DAY = 86400, { value } = select;
  const days = items.filter(item => item.time).map(item => item.time - item.time % SECONDS_PER_DAY);
  const starts = flights.map(flight => flight.start_time).filter(Boolean);
  const times = [...new Set(starts.length > 1 ? starts : days)].sort((a, b) => a - b).slice(1);
  select.replaceChildren(
    new Option("All dates", "0"),
    ...times.reverse().map(time => new Option(`Since ${formatUtc(time)}`, time, false, `${time}` === value)));
  select.hidden = !times.length;
}
