"use strict";
// The first page, while no incident is open.
async function openIncident(path) {
  await requestJson("/api/incidents/open", { path });
  location.reload();
}

findElement("#create").onsubmit = createActionHandler(async ({ target }) => {
  await requestJson("/api/incidents/create", { name: target.elements.name.value });
  location.reload();
});
findElement("#browse").onclick = createActionHandler(createChooser({
  title: "Choose the incident's folder", chooseLabel: "Open this folder", allowsFiles: false, onChoose: openIncident,
}));
requestJson("/api/incidents").then(({ directory, incidents }) => {
  findElement("#incidents-directory").textContent = `It will be stored in ${directory}.`;
  findElement("#incidents").replaceChildren(...incidents.map(({ name, path }) =>
    createElement("button", { onclick: createActionHandler(() => openIncident(path)) }, name)));
});
