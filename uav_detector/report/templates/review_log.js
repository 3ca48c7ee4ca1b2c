// The review model of sightings/review.py: a grow-only set of immutable entries.
const REVIEW_FORMAT_VERSION = 2, VERDICTS = ["", "confirmed", "rejected"], MAX_ENTRY_ID_LENGTH = 64;

function createRandomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, byte => byte.toString(16).padStart(2, "0")).join("");
}

function parseEntry(entry, index) {
  const { id, target, verdict = "", note = "", reviewer = "", time = null, revision = 0, replaces = [] } = entry ?? {};
  const isText = value => typeof value === "string";
  const parsed = { id, target, verdict, note, reviewer, time, revision, replaces };
  const validity = {
    id: isText(id) && id.length > 0 && id.length <= MAX_ENTRY_ID_LENGTH,
    target: isText(target) && /^C?[1-9]\d{0,9}$/.test(target),
    verdict: VERDICTS.includes(verdict),
    note: isText(note),
    reviewer: isText(reviewer),
    time: time === null || (Number.isFinite(time) && Math.abs(time) < 1e15),
    revision: Number.isInteger(revision) && revision >= 0,
    replaces: Array.isArray(replaces) && replaces.every(isText),
  };
  const field = Object.keys(validity).find(name => !validity[name]);
  if (field) throw new Error(`entries[${index}].${field} is invalid: ${JSON.stringify(parsed[field])}`);
  return parsed;
}

function convertFormat1(decisions) {
  return Object.entries(decisions).map(([target, decision]) => (
    { id: `format-1-${target}-${decision?.verdict ?? ""}`, target, ...decision }));
}

// Returns the entries of a review file's content, or throws an Error that names the cause.
function parseReview(content, incident) {
  const version = content?.format_version;
  if (version > REVIEW_FORMAT_VERSION) {
    throw new Error(`its format_version is ${version}, and this page reads up to ${REVIEW_FORMAT_VERSION}`);
  }
  if (version === 1 && content.decisions) {
    if (content.list === incident) return convertFormat1(content.decisions).map(parseEntry);
    throw new Error("it reviews another sightings file; apply it with uav-detector sightings --review");
  }
  if (!Array.isArray(content?.entries)) throw new Error("it is not a review file: it has no entries");
  if (content.incident !== incident) {
    throw new Error(`it belongs to another incident, ${content.name || "unnamed"} (${content.incident})`);
  }
  return content.entries.map(parseEntry);
}

function createReviewLog() {
  const entriesById = new Map(), entriesByTarget = new Map(), replacedIds = new Set();

  const listCurrent = target => (entriesByTarget.get(target) ?? [])
    .filter(({ id }) => !replacedIds.has(id)).sort((a, b) => a.time - b.time);

  return {
    listCurrent,
    isReplaced: id => replacedIds.has(id),
    getEntry: id => entriesById.get(id),
    listEntries: () => [...entriesById.values()],
    // Returns the entries that were new.
    addEntries: entries => entries.filter(entry => {
      if (entriesById.has(entry.id)) return false;
      entriesById.set(entry.id, entry);
      if (!entriesByTarget.has(entry.target)) entriesByTarget.set(entry.target, []);
      entriesByTarget.get(entry.target).push(entry);
      for (const id of entry.replaces) replacedIds.add(id);
      return true;
    }),
  };
}

// A rejection does not count once the target has evidence that its reviewer did not see.
const isStale = (entry, revision) => entry.verdict === "rejected" && entry.revision < revision;

function computeStatus(entries, revision) {
  const decided = entries.filter(entry => entry.verdict);
  const verdicts = new Set(decided.filter(entry => !isStale(entry, revision)).map(entry => entry.verdict));
  if (verdicts.size) return verdicts.size > 1 ? "conflict" : [...verdicts][0];
  return decided.length ? "reopened" : "";
}

const joinNotes = entries => [...new Set(entries.map(entry => entry.note).filter(Boolean))].join("; ");
const isDisputed = status => status === "conflict" || status === "reopened";
const needsReview = status => !status || isDisputed(status);
