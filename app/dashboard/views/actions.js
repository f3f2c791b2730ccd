// The buttons that act on a finished report.

import { post, remove, route } from "../api.js";
import { action, address } from "../dom.js";
import { reportAddress } from "../summary.js";

export function actions({ id, name, kind, withdrawn }) {
  const send = (verb) => post(route`reports/${id}/${verb}`);
  const runAgain = async () => (location.hash = reportAddress((await send("rerun")).id));
  const toggle = async () => {
    await send(withdrawn ? "restore" : "withdraw");
    dispatchEvent(new HashChangeEvent("hashchange")); // Draws the view again.
  };
  const erase = async () => {
    if (!confirm(`Delete this report of ${name}, with its samples, log and profiles? This cannot be undone.`)) return;
    await remove(route`reports/${id}`);
    location.hash = address("");
  };
  return [
    kind !== "import" && action("Run again", runAgain),
    action(withdrawn ? "Restore" : "Withdraw", toggle),
    action("Delete", erase),
  ];
}
