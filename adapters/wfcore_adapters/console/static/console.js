// Conveniences only. Every page works without this file.

// A reload should not send a refused form again, and a copied address should not carry the token.
const address = new URL(location.href);
address.searchParams.delete("token");
history.replaceState(null, "", address);

const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
for (const time of document.querySelectorAll("time")) {
  const local = localTime.format(new Date(time.dateTime));
  if (time.dataset.style === "moment") time.textContent = local;
  else time.title = local;
}

for (const all of document.querySelectorAll("[data-ticks]")) {
  all.closest("label").hidden = false;
  all.addEventListener("change", () => {
    for (const box of document.getElementsByName(all.dataset.ticks)) {
      box.checked = all.checked;
      box.dispatchEvent(new Event("input", { bubbles: true }));
    }
  });
}

for (const box of document.querySelectorAll(".value :is(input, textarea)")) {
  box.addEventListener("input", () => box.classList.toggle("changed", box.value !== box.defaultValue));
}

document.querySelector("[aria-invalid]")?.focus();

// A double click must not send a command twice: the second would be refused, and hide that the first worked.
let sentAt = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt < 1000) event.preventDefault();
  else sentAt = event.timeStamp;
});

// A page that waits for a result shows it when it comes. Someone who is writing is only told.
const watched = document.querySelector("[data-watch]");
let writing = false;
document.addEventListener("input", () => (writing = true));

async function watch(delay) {
  const answer = await fetch(watched.dataset.watch).then((reply) => reply.json()).catch(() => null);
  if (!answer || String(answer.revision) === watched.dataset.revision) {
    setTimeout(watch, delay, Math.min(delay * 1.5, 30000));
  } else if (writing) {
    document.querySelector("[role=status]")?.remove();
    watched.replaceChildren(Object.assign(document.createElement("a"), { href: address.pathname + address.search, textContent: "The result is in. Show it." }));
  } else {
    location.reload();
  }
}
if (watched) watch(500);
