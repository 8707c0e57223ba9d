// Draws the page, and keeps it as its address says.

function showChosen() {
  followFilters();
  for (const part of document.querySelectorAll("[data-part]")) part.follow?.();
  fitTable();
  showDialog();
}

function followAddress() {
  revealCause();
  showChosen();
  restorePosition();
}

if (data.diff) showChanges(data.diff);
showCauses();
showUnreached();
showControls();
history.scrollRestoration = "manual";
followAddress();
addEventListener("popstate", followAddress);
addEventListener("scrollend", () => notePosition());
addEventListener("resize", fitTable);
// Escape closes the dialog without asking. It may have been opened again by the time of this event.
$("dialog").addEventListener("close", () => $("dialog").open || closeDialog());
