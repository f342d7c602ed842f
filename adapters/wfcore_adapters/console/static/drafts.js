// Keeps what is typed into a command's form, in this tab, until that command has worked.
// forms.py has the rules for what is secret.
(() => {
  const { owner, page, spentPage, spentCommand } = document.body.dataset;
  const KEY = "wfcore-console-drafts";
  document.querySelector("[data-signs-out]")?.addEventListener("click", () => sessionStorage.removeItem(KEY));
  if (!owner) return; // The sign-in has run out, and the same person may come back.

  const stored = JSON.parse(sessionStorage.getItem(KEY));
  let drafts = stored?.owner === owner ? stored.drafts : [];

  function update(isObsolete, added = []) {
    drafts = [...drafts.filter((draft) => !isObsolete(draft)), ...added];
    sessionStorage.setItem(KEY, JSON.stringify({ owner, drafts }));
  }

  const fields = new Map(); // By a key that finds the same field on a later page.
  for (const field of document.querySelectorAll("form[data-command] :is(input:not([type=hidden]), select, textarea)[name]")) {
    const key = (count) => JSON.stringify([page, field.form.dataset.command, field.name, field.type === "checkbox" && field.value, count]);
    let count = 0;
    while (fields.has(key(count))) count++;
    fields.set(key(count), field);
  }

  function isSecret(field) {
    if (field.name !== "value") return field.name.startsWith("secret:");
    const names = new FormData(field.form).getAll("secret_names");
    const name = field.closest(".row")?.querySelector("[name=name]")?.value ?? "";
    return names.includes("*") || names.includes(name.split(/[.›]/)[0].trim());
  }

  function draftOf(key, field) {
    const label = field.labels[0]?.querySelector("span") ?? field.labels[0];
    const isTick = field.type === "checkbox";
    return {
      key, page,
      command: field.form.dataset.command,
      value: isTick ? field.checked : field.value,
      label: label?.firstChild.textContent.trim(),
      text: isTick || "fleeting" in field.dataset ? "" : field.selectedOptions?.[0].text ?? field.value,
    };
  }

  update((draft) => draft.page === spentPage && draft.command === spentCommand);
  const stranded = [];
  for (const draft of drafts.filter((each) => each.page === page)) {
    const field = fields.get(draft.key);
    if (!field || isSecret(field)) {
      if (draft.text) stranded.push(draft);
    } else if (field.type === "checkbox") {
      field.checked = draft.value;
    } else if (!field.options || [...field.options].some((option) => option.value === draft.value)) {
      field.value = draft.value;
      field.dispatchEvent(new Event("input"));
      if (draft.value) field.closest("details.more")?.setAttribute("open", "");
    }
  }
  // The form that was written in last is the one to go on with, unless the page is about another one.
  const latest = drafts.findLast((draft) => draft.text && fields.has(draft.key));
  if (latest && !document.querySelector("[role=alert]")) fields.get(latest.key).closest(".choice")?.setAttribute("open", "");

  const keys = new Map([...fields].map(([key, field]) => [field, key]));
  document.addEventListener("input", ({ target }) => {
    if (!keys.has(target)) return;
    // A row's name decides whether its value is secret.
    const touched = [target, ...(target.name === "name" ? target.closest(".row").querySelectorAll("[name=value]") : [])];
    const open = touched.filter((field) => !isSecret(field));
    update((draft) => touched.includes(fields.get(draft.key)), open.map((field) => draftOf(keys.get(field), field)));
  });

  if (stranded.length) {
    const card = document.getElementById("stranded");
    const element = (tag, className, ...content) => {
      const made = Object.assign(document.createElement(tag), { className });
      made.append(...content);
      return made;
    };
    card.querySelector("dl").replaceChildren(
      ...stranded.map(({ label, text }) => element("div", "", element("dt", "", label), element("dd", "text", text))),
    );
    const forget = card.querySelector("button");
    card.hidden = forget.hidden = false;
    forget.addEventListener("click", () => {
      update((draft) => stranded.includes(draft));
      card.hidden = true;
    });
  }
})();
