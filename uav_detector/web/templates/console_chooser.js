"use strict";
// A dialog for choosing a directory or a file on the computer that runs the console.
// `onChoose` receives the path; if it rejects, the dialog stays open and shows the error.
function createChooser({ title, chooseLabel, allowsFiles, onChoose }) {
  const dialog = findElement("#chooser"), form = dialog.querySelector("form");
  let listing;

  async function choosePath(path) {
    await onChoose(path);
    dialog.close();
  }

  // The second click of a double click would land on an entry of the next directory.
  const createButton = (action, ...children) => createElement(
    "button", { onclick: createActionHandler(event => event.detail > 1 || action()) }, ...children);

  function createEntry({ name, path, isDirectory }) {
    const hint = createElement("small", {}, isDirectory ? "open ›" : "use this file");
    return createElement("li", {}, createButton(() => (isDirectory ? showDirectory : choosePath)(path), name, hint));
  }

  async function showDirectory(path) {
    listing = await requestJson("/api/directory", { path });
    form.elements.path.value = listing.path;
    dialog.querySelector(".shortcuts").replaceChildren(...listing.shortcuts.map(
      (shortcut, index) => createButton(() => showDirectory(shortcut), index ? shortcut : "Home")));
    const entries = listing.entries.filter(({ isDirectory }) => isDirectory || allowsFiles);
    dialog.querySelector("ul").replaceChildren(...entries.map(createEntry));
    dialog.querySelector("ul").scrollTop = 0;
    dialog.querySelector(".note").textContent = [
      allowsFiles && `${listing.photoCount} photos directly in this folder. The folders inside it are searched too.`,
      listing.omittedCount && `${listing.omittedCount} more entries are not shown.`,
    ].filter(Boolean).join(" ");
  }

  dialog.querySelector("h2").textContent = title;
  form.onsubmit = createActionHandler(() => showDirectory(form.elements.path.value));
  form.elements.parent.onclick = createActionHandler(() => showDirectory(listing.parent));
  dialog.querySelector("[value=cancel]").onclick = () => dialog.close();
  Object.assign(dialog.querySelector("[value=choose]"), {
    textContent: chooseLabel,
    onclick: createActionHandler(() => choosePath(form.elements.path.value)),
  });

  return async function openChooser() {
    await showDirectory(listing?.path ?? "").catch(() => showDirectory("")); // a card may be gone
    dialog.querySelector(".problem").textContent = "";
    dialog.showModal();
  };
}
