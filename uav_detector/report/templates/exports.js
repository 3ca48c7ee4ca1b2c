// The files that the page saves and loads. Filters do not apply to them.
const MAX_NAMED_OMISSIONS = 10;
const XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n';

const REVIEW_TEXTS = { // as in sinks/map_files.py
  confirmed: "confirmed on review",
  conflict: "reviewers disagree",
  reopened: "rejected on review, and reopened by new evidence",
};

const formatCount = (count, singular, plural = `${singular}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
const escapeXml = text => text.replace(/[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu, " ")
  .replace(/[<>&]/g, character => `&#${character.charCodeAt(0)};`);

// Prefixes text that a spreadsheet would run as a formula.
function formatCsvCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${/^\s*[=+\-@]/.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

function describeMarker(item) {
  const suffix = isDisputed(item.status) ? item.status : item.is_weak && !item.status && "weak evidence";
  return {
    title: suffix ? `${item.label} (${suffix})` : item.label,
    description: [item.description, REVIEW_TEXTS[item.status], item.note].filter(Boolean).join(", "),
  };
}

const formatMarkers = (items, formatMarker) => items.map(item => {
  const { title, description } = describeMarker(item);
  return formatMarker(item, escapeXml(title), escapeXml(description));
}).join("\n");

const MAP_FORMATS = {
  geojson: items => JSON.stringify({
    type: "FeatureCollection",
    features: items.map(item => ({
      type: "Feature",
      geometry: { type: "Point", coordinates: [item.longitude, item.latitude] },
      properties: {
        class: "Marker", ...describeMarker(item), "marker-symbol": "point",
        "marker-color": item.colour.slice(1), review: item.status,
      },
    })),
  }),
  // A KML description is HTML inside XML, so it is escaped twice.
  kml: items => `${XML_DECLARATION}<kml xmlns="http://www.opengis.net/kml/2.2"><Document>${
    formatMarkers(items, ({ longitude, latitude }, title, description) =>
      `<Placemark><name>${title}</name><description>${escapeXml(description)}</description>`
      + `<Point><coordinates>${longitude},${latitude}</coordinates></Point></Placemark>`)}</Document></kml>`,
  gpx: items => `${XML_DECLARATION}<gpx version="1.1" creator="uav_detector" xmlns="http://www.topografix.com/GPX/1/1">${
    formatMarkers(items, ({ longitude, latitude }, title, description) =>
      `<wpt lat="${latitude}" lon="${longitude}"><name>${title}</name><desc>${description}</desc></wpt>`)}</gpx>`,
};

function formatTable(items) {
  const header = ["id", "title", "review", "note", "latitude", "longitude", "error_radius_m", "description"];
  const rows = items.map(item => [
    item.key, item.label, item.status, item.note, item.latitude, item.longitude, item.radius, item.description,
  ].map(formatCsvCell));
  return `\uFEFF${[header, ...rows].map(row => `${row.join(",")}\r\n`).join("")}`; // Excel needs the BOM
}

// Returns the file's name.
function downloadFile(incidentName, suffix, content) {
  const stem = [...incidentName.replace(/[^\p{L}\p{M}\p{N}_-]+/gu, "-")].slice(0, 60).join("").replace(/^-+|-+$/g, "");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.download = `${stem || "incident"}-${suffix}`;
  link.click();
  return link.download;
}

// Saves the sightings and the confirmed candidates. Returns a message that lists every omission.
function saveSightings(incidentName, format, allItems) {
  const items = allItems.filter(item => !item.is_candidate || item.status === "confirmed" || item.status === "conflict");
  if (format === "csv") {
    const name = downloadFile(incidentName, "sightings.csv", formatTable(items));
    return { text: `Saved ${name} with all ${formatCount(items.length, "sighting")}.` };
  }
  const retained = items.filter(item => item.status !== "rejected");
  const located = retained.filter(item => item.latitude !== null);
  const unlocated = retained.filter(item => item.latitude === null)
    .sort((a, b) => (b.status === "confirmed") - (a.status === "confirmed"));
  const labels = unlocated.slice(0, MAX_NAMED_OMISSIONS).map(item => item.label);
  if (unlocated.length > labels.length) labels.push("…");
  const omissions = [
    items.length > retained.length && `${items.length - retained.length} rejected`,
    unlocated.length && `${unlocated.length} with no latitude and longitude (${labels.join(", ")})`,
  ].filter(Boolean);
  const outcome = located.length
    ? `Saved ${downloadFile(incidentName, `sightings.${format}`, MAP_FORMATS[format](located))} with ${located.length} of ${formatCount(items.length, "sighting")}.`
    : "No file was saved: there is no marker to put in it.";
  return {
    text: omissions.length ? `${outcome} Omitted: ${omissions.join("; ")}. The CSV table has them all.` : outcome,
    isWarning: unlocated.length > 0 || !located.length,
  };
}

// Accepts UTF-8, and the UTF-16 that Windows tools write.
async function readJsonFile(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { 0xff: "utf-16le", 0xfe: "utf-16be" }[bytes[0]] ?? "utf-8";
  try {
    return JSON.parse(new TextDecoder(encoding, { fatal: true }).decode(bytes));
  } catch (error) {
    throw new Error(`it is not valid ${encoding.toUpperCase()} JSON (${error.message})`);
  }
}
