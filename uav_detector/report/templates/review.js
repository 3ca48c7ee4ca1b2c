// Connects the page's controls to a review session. An item is a sighting or a candidate.
const KEY_ACTIONS = {
  c: "confirm", r: "reject", u: "undo", n: "editNote", e: "enlarge", f: "toggleFrame",
  j: "next", k: "previous", arrowright: "next", arrowleft: "previous",
};
const REPEATABLE_ACTIONS = ["next", "previous", "zoomIn", "zoomOut"];
const DOUBLE_TAP_MILLISECONDS = 350;
const REFRESHED_IDS = ["subtitle", "warnings", "headline", "maps", "panels", "data"];

// `createStore(data)` returns { save(review), subscribe(onReview), isShared }.
function startReview(createStore, { getOriginalUrl } = {}) {
  const getElement = id => document.getElementById(id);
  const workspace = getElement("workspace"), statusBar = getElement("status-bar");
  const dialogElement = getElement("image-dialog");
  const selectedKeys = {}, scrollOffsets = {}; // by panel
  let lastTouchTime = NaN, previousTouchTime = NaN;
  let data = JSON.parse(getElement("data").textContent);
  let items = [], itemsByKey = new Map(), maps, deferredHtml = null, downloadedIds = new Set();

  const store = createStore(data), dialog = createImageDialog(dialogElement, getOriginalUrl);
  const session = createReviewSession(data.review, store, {
    onChange(entries) {
      new Set(entries.map(entry => itemsByKey.get(entry.target))).forEach(item => item && updateItem(item));
      updateTotals();
    },
    onStoreError(error) {
      getElement("store-error").textContent = !error ? "" : store.isShared
        ? `Not saved yet, retrying: ${error.message}`
        : "This browser does not store decisions: save the review before you close the page.";
    },
  });

  const getPanel = () => workspace.dataset.panel;
  const getItemPanel = item => (item.is_candidate ? "candidates" : "sightings");
  const listPanelItems = panel => items.filter(item => getItemPanel(item) === panel);
  const listCards = () => listPanelItems(getPanel()).filter(item => item.card && !item.isFilteredOut);
  const getSelected = () => itemsByKey.get(selectedKeys[getPanel()]);
  const getCardItem = element => itemsByKey.get(element.closest("[data-key]")?.dataset.key);
  const isEditingNote = () => document.activeElement.matches("[data-key] input");

  function showMessage(text, isWarning = false) {
    Object.assign(getElement("message"), { textContent: text, className: isWarning ? "warning" : "" });
  }

  function updateItem(item) {
    const entries = session.listCurrent(item), wasTouched = item.status || item.note;
    item.status = computeStatus(entries, item.revision);
    item.note = joinNotes(entries);
    if (entries.length || wasTouched) updateCard(item, entries, session.reviewer);
  }

  function updateTotals() {
    updateHeadline(items);
    const panel = getPanel() === "candidates" ? "candidates" : "sightings";
    getElement("tally").dataset.label = getElement("candidates") ? `${panel}: ` : "";
    getElement("tally").textContent = formatTally(listPanelItems(panel));
    statusBar.querySelector("[data-action=undo]").disabled = !session.canUndo();
    dialog.updateStatus();
    maps?.requestDraw();
  }

  // A decision never hides a card at once, which would move another one under the pointer.
  function applyFilters() {
    const matchesStatus = STATUS_FILTERS[getElement("status-filter").value];
    const since = Number(getElement("date-filter").value);
    for (const item of items) {
      item.isFilteredOut = !matchesStatus(item.status) || (item.time !== null && item.time < since);
      item.card?.toggleAttribute("hidden", item.isFilteredOut);
    }
    workspace.classList.toggle("filtered", items.some(item => item.isFilteredOut));
    for (const element of workspace.querySelectorAll("[data-end-time]")) {
      element.classList.toggle("filtered-out", Number(element.dataset.endTime) < since);
    }
    updateTotals();
  }

  function selectFirstPending() {
    const cards = listCards();
    if (!cards.includes(getSelected())) selectItem(cards.find(item => needsReview(item.status)));
  }

  function showPanel(panel) {
    const isChanged = panel !== getPanel();
    scrollOffsets[getPanel()] = scrollY;
    workspace.dataset.panel = panel;
    for (const tab of document.querySelectorAll("[data-tab]")) {
      tab.setAttribute("aria-pressed", tab.dataset.tab === panel);
    }
    if (isChanged) scrollTo(0, scrollOffsets[panel] ?? Math.min(scrollY, getElement("headline").offsetTop));
    updateTotals();
  }

  function selectItem(item) {
    getSelected()?.card?.classList.remove("current");
    selectedKeys[getPanel()] = item?.key;
    item?.card.classList.add("current");
    if (item?.point) maps.revealPoint(item.site, item.point);
    maps.requestDraw();
  }

  function revealItem(item) {
    if (!item) return;
    if (!item.card) {
      showMessage(`${item.label} is beyond this page's limit. The CSV table has it.`, true);
      return;
    }
    showPanel(getItemPanel(item));
    item.isFilteredOut = item.card.hidden = false;
    selectItem(item);
    item.card.scrollIntoView({ block: item.is_candidate ? "nearest" : "center" });
    if (dialog.isOpen()) dialog.open(item);
    else document.activeElement.blur();
  }

  // Hit-tests near the crop's top and bottom, since the fixed bars and menus can cover it.
  function isInView({ card }) {
    const { left, top, width, height } = card.querySelector("img").getBoundingClientRect();
    return dialog.isOpen() || [0.15, 0.85].every(
      fraction => card.contains(document.elementFromPoint(left + width / 2, top + fraction * height)));
  }

  function decideItem(item, verdict) {
    session.setVerdict(item, verdict);
    const outcome = { "": "has no decision", conflict: "is now in conflict with another reviewer" };
    showMessage(`${item.label} ${outcome[item.status] ?? item.status}.`, item.status === "conflict");
  }

  function decideSelected(verdict, isPointer) {
    const item = getSelected();
    if (!item) {
      showMessage("Nothing is selected: click an image, or press j.", true);
    } else if (isPointer && !dialog.isOpen()) {
      decideItem(item, verdict);
    } else if (!isInView(item)) {
      revealItem(item);
      showMessage(`No decision was made: ${item.label} was out of view.`, true);
    } else {
      decideItem(item, verdict);
      // Decided items are skipped and the last is deselected, so an extra key changes nothing.
      const cards = listCards();
      const nextItem = cards.slice(cards.indexOf(item) + 1).find(({ status }) => needsReview(status));
      if (!nextItem) dialog.close();
      if (nextItem) revealItem(nextItem);
      else selectItem(undefined);
    }
  }

  function moveSelection(step) {
    const cards = listCards(), index = cards.indexOf(getSelected());
    const fallback = step > 0 ? cards.find(item => needsReview(item.status)) ?? cards[0] : cards.at(-1);
    revealItem(index < 0 ? fallback : cards[index + step]);
  }

  function undoChange() {
    const change = session.undoChange(), item = itemsByKey.get(change?.target);
    revealItem(item);
    updateTotals();
    const label = item?.label ?? change?.target;
    if (!change) showMessage("There is nothing to undo.");
    else if (change.isUndone) showMessage(`Undone: ${label} is ${item?.status || "not decided"}.`);
    else showMessage(`Not undone: another reviewer has since decided ${label}.`, true);
  }

  function saveFile(format) {
    getElement("save-menu").open = false;
    if (format === "json") {
      const review = session.exportReview();
      downloadedIds = new Set(review.entries.map(({ id }) => id));
      const name = downloadFile(data.name, "review.json", JSON.stringify(review));
      showMessage(`Saved ${name} with every decision and note.`);
    } else {
      const { text, isWarning } = saveSightings(data.name, format, items);
      showMessage(text, isWarning);
    }
  }

  async function loadFiles(files) {
    const messages = [];
    let hasError = false;
    for (const file of files) {
      try {
        const targets = new Set(session.importReview(await readJsonFile(file)).map(entry => entry.target));
        const unknownCount = [...targets].filter(target => !itemsByKey.has(target)).length;
        messages.push(`Merged ${file.name}: new entries for ${formatCount(targets.size, "sighting")}${
          unknownCount ? `, ${unknownCount} of them not in this report (kept, and saved with the review)` : ""}.`);
      } catch (error) {
        hasError = true;
        messages.push(`${file.name} was not loaded: ${error.message}.`);
      }
    }
    const conflictCount = items.filter(item => item.status === "conflict").length;
    if (conflictCount) messages.push(`${formatCount(conflictCount, "conflict")} to resolve.`);
    showMessage(messages.join(" "), hasError || conflictCount > 0);
  }

  function filterByStatus(name) {
    getElement("status-filter").value = name;
    applyFilters();
    selectFirstPending();
  }

  const actions = {
    confirm: (_, isPointer) => decideSelected("confirmed", isPointer),
    reject: (_, isPointer) => decideSelected("rejected", isPointer),
    clear: () => decideItem(getSelected(), ""),
    undo: undoChange,
    next: () => moveSelection(1),
    previous: () => moveSelection(-1),
    editNote() {
      dialog.close();
      getSelected()?.card.querySelector("input").focus();
    },
    enlarge(button) {
      if (dialog.isOpen()) dialog.close();
      else if (getSelected()) dialog.open(getSelected(), Number(button?.value ?? 0));
    },
    toggleFrame() {
      if (dialog.isOpen()) dialog.toggleFrame();
      else if (getSelected()) dialog.open(getSelected(), 0, true);
    },
    nextImage: dialog.showNextImage,
    zoomIn: () => dialog.zoomBy(2),
    zoomOut: () => dialog.zoomBy(0.5),
    close: dialog.close,
    save: button => saveFile(button.value),
    load: () => getElement("review-files").click(),
    showPanel(button) {
      showMessage("");
      showPanel(button.dataset.tab);
      selectFirstPending();
    },
    showStatus(button) {
      filterByStatus(button.value);
      revealItem(items.find(item => !item.isFilteredOut));
    },
    showItem: link => revealItem(itemsByKey.get(link.dataset.target)),
    showHole(button) {
      maps.showBounds(Number(button.dataset.holeSite), JSON.parse(button.value));
      getElement("maps").scrollIntoView({ block: "nearest" });
    },
  };

  function copyText(code) {
    navigator.clipboard?.writeText(code.textContent).then(
      () => showMessage(`Copied ${code.textContent}`),
      () => showMessage("The browser refused to copy: copy the selected text yourself.", true));
  }

  function handleClick(event) {
    const { target } = event, control = target.closest("[data-action]");
    const isPointer = event.detail > 0, item = getCardItem(target);
    if (!target.closest("#save-menu")) getElement("save-menu").open = false;
    if (item) selectItem(item);
    if (target.matches(".coordinates code")) copyText(target);
    if (!control) return;
    event.preventDefault();
    // A focused button would be activated again by Space or Enter.
    if (isPointer) control.blur();
    // The second click of a double click can land on whatever the first one brought up.
    // Touch browsers do not all count taps in `detail`.
    const isDoubleTap = lastTouchTime - previousTouchTime < DOUBLE_TAP_MILLISECONDS && isPointer;
    if ((event.detail > 1 || isDoubleTap) && !REPEATABLE_ACTIONS.includes(control.dataset.action)) return;
    actions[control.dataset.action](control, isPointer);
  }

  function handleKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (event.target.matches("input, textarea")) {
      const isOurs = event.target.matches("[data-key] input, #reviewer");
      if (isOurs && (event.key === "Enter" || event.key === "Escape")) event.target.blur();
      return;
    }
    if (event.repeat && event.key === "Enter") event.preventDefault(); // it would click repeatedly
    const action = KEY_ACTIONS[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || REPEATABLE_ACTIONS.includes(action)) actions[action]();
  }

  function commitNote(input) {
    if (input.matches("[data-key] input")) session.setNote(getCardItem(input), input.value.trim());
  }

  function listPins(site) {
    const showsCandidates = getPanel() === "candidates";
    const pins = items.filter(item => item.site === site && !item.isFilteredOut
      && (showsCandidates || categorizeItem(item) !== "candidate"));
    const getPriority = ({ status }) => ({ confirmed: 0, conflict: 0, rejected: 2 })[status] ?? 1;
    return pins.sort((a, b) => getPriority(a) - getPriority(b));
  }

  function mountContent() {
    data = JSON.parse(getElement("data").textContent);
    items = data.items.map(item => ({ ...item, status: "", card: getElement(`item-${item.key}`) }));
    itemsByKey = new Map(items.flatMap(item => [item.key, ...item.former_keys].map(key => [key, item])));
    for (const tab of document.querySelectorAll("[data-tab]")) {
      const count = listPanelItems(tab.dataset.tab).length;
      tab.hidden = !getElement(tab.dataset.tab);
      tab.querySelector("small").textContent = count ? count.toLocaleString("en") : "";
    }
    maps = createSiteMaps(getElement("maps"), { getPins: listPins, getSelected, onPick: revealItem });
    session.receiveEmbeddedReview(data.review);
    items.forEach(updateItem);
    updateDateOptions(getElement("date-filter"), data.flights, items);
    applyFilters();
    for (const key of Object.values(selectedKeys)) itemsByKey.get(key)?.card?.classList.add("current");
  }

  // Keeps a visible card at the same position on the screen.
  function refreshContent(html) {
    deferredHtml = dialog.isOpen() || isEditingNote() ? html : null;
    if (deferredHtml) return;
    const page = new DOMParser().parseFromString(html, "text/html"), mapState = maps.getState();
    const getTop = item => item?.card?.getBoundingClientRect().top;
    const anchor = [getSelected(), ...listCards()].find(item => getTop(item) > 0 && getTop(item) < innerHeight);
    const anchorTop = getTop(anchor), hadCards = listCards().length > 0;
    for (const id of REFRESHED_IDS) getElement(id).replaceWith(page.getElementById(id));
    mountContent();
    maps.setState(mapState);
    if (!getElement(getPanel())) showPanel("sightings");
    if (!getSelected()?.card || getSelected().isFilteredOut) selectItem(undefined);
    if (!hadCards) selectFirstPending();
    scrollBy(0, getTop(itemsByKey.get(anchor?.key)) - anchorTop || 0);
  }

  const applyDeferredRefresh = () => setTimeout(() => deferredHtml && refreshContent(deferredHtml));

  document.body.classList.add("has-script");
  mountContent();
  store.subscribe(review => {
    try {
      session.receiveReview(review);
    } catch (error) {
      showMessage(`The stored review was not loaded: ${error.message}.`, true);
    }
  });
  showPanel("sightings");
  selectFirstPending();
  if (!store.isShared && items.length) {
    showMessage("Decisions stay in this browser until you save.");
  }

  addEventListener("pointerdown", ({ pointerType, timeStamp }) => {
    previousTouchTime = pointerType === "touch" ? lastTouchTime : NaN;
    lastTouchTime = timeStamp;
  });
  addEventListener("click", handleClick);
  addEventListener("keydown", handleKey);
  addEventListener("change", ({ target }) => commitNote(target));
  addEventListener("focusout", applyDeferredRefresh);
  dialogElement.addEventListener("close", applyDeferredRefresh);
  // The status bar follows the dialog into the top layer, so that Undo stays usable.
  new MutationObserver(() => (dialog.isOpen() ? dialogElement : document.body).append(statusBar))
    .observe(dialogElement, { attributeFilter: ["open"] });
  getElement("reviewer").value = session.reviewer.getTypedName();
  getElement("reviewer").onchange = ({ target }) => {
    session.reviewer.setName(target.value);
    items.forEach(updateItem);
  };
  getElement("status-filter").onchange = getElement("date-filter").onchange =
    () => filterByStatus(getElement("status-filter").value);
  getElement("review-files").onchange = async ({ target }) => {
    await loadFiles([...target.files]);
    target.value = ""; // so that choosing the same file again fires another change
  };
  document.addEventListener("visibilitychange", () => commitNote(document.activeElement));
  addEventListener("beforeunload", event => {
    commitNote(document.activeElement);
    const isAtRisk = store.isShared || getElement("store-error").textContent;
    if (isAtRisk && session.listPending().some(({ id }) => !downloadedIds.has(id))) event.preventDefault();
  });
  addEventListener("beforeprint", () => {
    for (const image of workspace.querySelectorAll("img")) image.loading = "eager";
    const panel = getPanel();
    workspace.dataset.panel = "sightings"; // the maps have no size while the flights are shown
    maps.setPrinting(true);
    workspace.dataset.panel = panel;
  });
  addEventListener("afterprint", () => maps.setPrinting(false));

  return { refresh: refreshContent, select: key => revealItem(itemsByKey.get(key)) };
}
