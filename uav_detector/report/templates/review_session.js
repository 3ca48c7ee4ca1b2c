// One reviewer's changes to the review, their undo history, and their delivery to a store.
const RETRY_MILLISECONDS = 2000, REVIEWER_KEY = "uav_detector/reviewer";

const MAX_UNDO_COUNT = 500;

// Returns null if the storage is disabled or the value is corrupt.
function readStoredJson(key, storageName = "localStorage") {
  try {
    return JSON.parse(window[storageName].getItem(key));
  } catch {
    return null;
  }
}

function storePreference(key, value, storageName = "localStorage") {
  try {
    window[storageName].setItem(key, JSON.stringify(value));
  } catch {
    // The value then lasts until the page is closed.
  }
}

// The store of the offline report. Other tabs write to the same key.
function createLocalStore({ review: { incident } }) {
  const key = `uav_detector/review/${incident}`;
  return {
    async save(review) {
      const entries = [...readStoredJson(key)?.entries ?? [], ...review.entries];
      localStorage.setItem(key, JSON.stringify({ ...review, entries }));
    },
    subscribe(onReview) {
      const decisions = readStoredJson(`uav_detector/${incident}`); // stored by a format 1 report
      if (decisions) onReview({ format_version: 1, list: incident, decisions });
      const deliverStored = () => readStoredJson(key) && onReview(readStoredJson(key));
      addEventListener("storage", event => event.key === key && deliverStored());
      deliverStored();
    },
  };
}

// Unnamed reviewers get a random name each, so that they conflict and never overwrite.
function createReviewer() {
  const names = { typed: "", fallback: `Reviewer ${createRandomId().slice(0, 4)}`, ...readStoredJson(REVIEWER_KEY) };
  function setName(name) {
    names.typed = name.trim();
    storePreference(REVIEWER_KEY, names);
  }
  setName(names.typed);
  return {
    setName,
    getTypedName: () => names.typed,
    getName: () => names.typed || names.fallback,
    isAuthor: ({ reviewer }) => reviewer === names.fallback || (reviewer !== "" && reviewer === names.typed),
  };
}

// `onChange` receives new entries. `onStoreError` receives an Error, or null on recovery.
function createReviewSession(header, store, { onChange, onStoreError }) {
  const log = createReviewLog(), reviewer = createReviewer();
  // `ids` are this tab's entries, oldest first. `copyIds` maps an id to that of its restored copy.
  const historyKey = `uav_detector/history/${header.incident}`;
  const history = readStoredJson(historyKey, "sessionStorage") ?? { ids: [], copyIds: {} };
  let pendingEntries = [], isSaving = false, embeddedIds = new Set();

  const buildReview = entries => (
    { format_version: REVIEW_FORMAT_VERSION, incident: header.incident, name: header.name, entries });
  // The incident copies a confirmation to the sighting that its target has merged into. Until the
  // incident has the entry, the page shows the original there.
  const listCurrent = item => [
    ...item.former_keys.flatMap(log.listCurrent)
      .filter(entry => entry.verdict === "confirmed" && !embeddedIds.has(entry.id)),
    ...log.listCurrent(item.key),
  ];

  function addEntries(entries) {
    const newEntries = log.addEntries(entries);
    if (newEntries.length) onChange(newEntries);
    return newEntries;
  }

  const receiveReview = review => addEntries(parseReview(review, header.incident));

  async function savePending() {
    if (isSaving || !pendingEntries.length) return;
    isSaving = true;
    const count = pendingEntries.length;
    try {
      const merged = await store.save(buildReview([...pendingEntries]));
      pendingEntries = pendingEntries.slice(count);
      onStoreError(null);
      if (merged?.entries) receiveReview(merged);
    } catch (error) {
      onStoreError(error);
      await new Promise(resolve => setTimeout(resolve, RETRY_MILLISECONDS));
    }
    isSaving = false;
    savePending();
  }

  function commitEntries(entries) {
    storePreference(historyKey, history, "sessionStorage");
    const newEntries = addEntries(entries);
    pendingEntries = pendingEntries.concat(newEntries);
    savePending();
    return newEntries;
  }

  function replaceEntries(item, replaced, fields) {
    const entry = {
      id: createRandomId(), target: item.key, verdict: "", note: joinNotes(replaced),
      reviewer: reviewer.getName(), time: Date.now() / 1000, revision: item.revision,
      replaces: replaced.map(({ id }) => id), ...fields,
    };
    history.ids = [...history.ids, entry.id].slice(-MAX_UNDO_COUNT);
    commitEntries([entry]);
  }

  function setVerdict(item, verdict) {
    const current = listCurrent(item), authored = current.filter(reviewer.isAuthor);
    if (verdict && isDisputed(item.status)) {
      replaceEntries(item, current, { verdict });
    } else if (verdict !== (authored.find(entry => entry.verdict)?.verdict ?? "")) {
      replaceEntries(item, authored, { verdict });
    }
  }

  // A note keeps the verdict and revision, so it neither resolves a conflict nor rejects again.
  function setNote(item, note) {
    const authored = listCurrent(item).filter(reviewer.isAuthor);
    if (note === joinNotes(authored)) return;
    const { verdict = "", revision = item.revision } = authored.at(-1) ?? {};
    replaceEntries(item, authored.slice(-1), { verdict, revision, note });
  }

  // Returns undefined if the history is empty. An entry that another reviewer has since
  // replaced is not undone.
  function undoChange() {
    const entry = log.getEntry(history.ids.pop());
    if (!entry) return undefined;
    const replaced = entry.replaces.map(log.getEntry).filter(Boolean);
    let { id } = entry;
    while (Object.hasOwn(history.copyIds, id)) id = history.copyIds[id];
    const isUndone = !log.isReplaced(id);
    if (isUndone) {
      const originals = replaced.length ? replaced : [{ ...entry, id: "", verdict: "", note: "" }];
      const copies = originals.map(original => ({ ...original, id: createRandomId(), replaces: [id] }));
      replaced.forEach((original, index) => { history.copyIds[original.id] = copies[index].id; });
      commitEntries(copies);
    }
    return { target: entry.target, isUndone };
  }

  return {
    reviewer, listCurrent, receiveReview, setVerdict, setNote, undoChange,
    receiveEmbeddedReview(review) {
      embeddedIds = new Set(review.entries.map(({ id }) => id));
      receiveReview(review);
    },
    importReview: review => commitEntries(parseReview(review, header.incident)),
    exportReview: () => buildReview(log.listEntries()),
    canUndo: () => history.ids.length > 0,
    listPending: () => pendingEntries,
  };
}
