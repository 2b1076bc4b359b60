// What the whole page shares: the tooltip, and the picked task. Names only ever become textContent.
"use strict";

const tip = document.getElementById("tip");
let picked = null;

function showTip(event, text) {
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tip.offsetWidth - 8);
  const below = event.clientY + 18;
  const top = below + tip.offsetHeight > innerHeight ? event.clientY - tip.offsetHeight - 10 : below;
  tip.style.translate = `${Math.max(0, left)}px ${Math.max(0, top)}px`;
}

function pick(task) {
  picked = task === picked ? null : task;
  document.body.classList.toggle("picking", picked !== null);
  for (const each of document.querySelectorAll("[data-task]")) {
    each.classList.toggle("picked", each.dataset.task === picked);
  }
  document.dispatchEvent(new Event("picked"));
}

document.addEventListener("pointermove", (event) => {
  if (event.target.localName !== "canvas") showTip(event, event.target.closest?.("[data-tip]")?.dataset.tip);
});
document.addEventListener("scroll", (event) => showTip(event, null));
document.addEventListener("click", (event) => {
  const named = event.target.closest("[data-task]");
  if (named) pick(named.dataset.task);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") pick(null);
  if (event.key === "Enter" && event.target.matches(".node")) pick(event.target.dataset.task);
});
