// The address holds all that the reader chose: #BOARD?show=&sort=&order=&q=&hide=&pick=
const MOST_PICKED = 3;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const sections = all("main > section");

function chosen() {
  const [, id, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { section: sections.find(one => one.id === id) ?? sections[0], state: new URLSearchParams(query) };
}

function address(id, state) {
  return `#${id}${state.toString() && "?"}${state}`;
}

function change(values, { replace = false } = {}) {
  const { section, state } = chosen();
  for (const [name, value] of Object.entries(values)) {
    state.delete(name);
    for (const item of [value].flat()) if (item) state.append(name, item);
  }
  history[replace ? "replaceState" : "pushState"](null, "", address(section.id, state));
  render();
}

function render() {
  const { section, state } = chosen();
  for (const one of sections) one.hidden = one !== section;
  for (const link of all("nav [data-board]")) {
    link.href = address(link.dataset.board, state);
    link.ariaCurrent = link.dataset.board === section.id ? "page" : null;
  }
  // On a phone the tabs are one line, which scrolls.
  const [tabs, current] = [document.querySelector("nav"), document.querySelector("nav [aria-current]")];
  tabs.scrollLeft += current.getBoundingClientRect().left + (current.offsetWidth - tabs.offsetWidth) / 2;
  document.title = `${section.dataset.title ?? section.querySelector("h2").textContent}: FairDisCo leaderboard`;
  if (!section.querySelector(".sheet")) return;
  for (const step of [showColumns, sortRows, filterRows, comparePicked]) step(section, state);
  // An entry's page leads back to this very view.
  for (const link of all('a[href^="audits/"]', section)) {
    link.setAttribute("href", link.getAttribute("href").split("#")[0] + address(section.id, state));
  }
}

function showColumns(section, state) {
  const buttons = all("[data-show]", section);
  const pressed = buttons.find(button => button.dataset.show === state.get("show")) ?? buttons[0];
  for (const button of buttons) button.ariaPressed = button === pressed;
  for (const part of all("[data-views]", section)) {
    part.hidden = !part.dataset.views.split(" ").includes(pressed.dataset.show);
  }
}

function sortRows(section, state) {
  const headings = all(".sheet th", section);
  const heading = headings.find(one => !one.hidden && one.dataset.key === state.get("sort"));
  const order = ["ascending", "descending"].find(one => one === state.get("order")) ?? heading?.dataset.first;
  for (const one of headings) one.ariaSort = one === heading ? order : null;
  const sign = order === "ascending" ? 1 : -1;
  const key = row => row.cells[heading.cellIndex].dataset.text ?? parseFloat(row.cells[heading.cellIndex].dataset.number);
  const compare = (a, b) => (typeof a === "string" ? sign * a.localeCompare(b) : isNaN(a) - isNaN(b) || sign * (a - b));
  const body = section.querySelector(".sheet tbody");
  // Undefined figures go last in either direction, and ties keep the default order.
  const rows = [...body.rows].sort((a, b) => (heading && compare(key(a), key(b))) || a.dataset.place - b.dataset.place);
  if (rows.some((row, place) => row !== body.rows[place])) body.append(...rows);
  // In any other order, ranks would contradict the rows around them.
  section.classList.toggle("resorted", Boolean(heading));
  section.querySelector(".sorted-by").textContent = heading?.querySelector("button").textContent ?? "";
  section.querySelector("select").value = heading?.dataset.key ?? "";
}

function filterRows(section, state) {
  const search = section.querySelector("[type=search]");
  search.value = state.get("q") ?? "";
  const words = search.value.toLowerCase().split(/[\s,]+/).filter(Boolean);
  // A board offers only the flags that some of its entries lack, so no flag empties it.
  for (const box of all("[name=hide]", section)) box.checked = state.getAll("hide").includes(box.value);
  const unwanted = all("[name=hide]:checked", section).map(box => box.value);
  const rows = all(".sheet tbody tr", section);
  const matches = rows.map(({ dataset: { name, flags, keywords } }) => {
    const text = `${name} ${flags} ${keywords}`.toLowerCase();
    return flags.split(",").some(flag => unwanted.includes(flag)) ? -1 : words.filter(word => text.includes(word)).length;
  });
  // Where no row has every word, as with the names of two methods, those with the most are shown.
  const needed = Math.max(...matches, Math.min(words.length, 1));
  section.querySelector(".near-match").hidden = needed === words.length || !matches.includes(needed);
  for (const [place, row] of rows.entries()) {
    const hidden = matches[place] < needed;
    for (const part of all(`[data-place="${row.dataset.place}"]`, section)) part.toggleAttribute("hidden", hidden);
  }
  section.querySelector(".no-match").hidden = rows.some(row => !row.hidden);
}

function pickedRows(section, state) {
  const rows = all(".sheet tbody tr", section);
  const named = [...new Set(state.getAll("pick"))].map(name => rows.find(row => row.dataset.name === name));
  return named.filter(Boolean).slice(0, MOST_PICKED);
}

function comparePicked(section, state) {
  const picked = section.querySelector("[name=pick]") ? pickedRows(section, state) : [];
  for (const box of all("[name=pick]", section)) {
    box.checked = picked.includes(box.closest("tr"));
    box.disabled = !box.checked && picked.length === MOST_PICKED;
  }
  section.querySelector(".tray").hidden = !picked.length;
  section.querySelector(".tray span").textContent = picked.length === 1 ? "Pick one or two more." : `${picked.length} picked.`;
  for (const part of all(".comparison, [data-compare]", section)) part.hidden = picked.length < 2;
  if (picked.length < 2) return;

  const element = (tag, ...children) => {
    const made = document.createElement(tag);
    made.append(...children);
    return made;
  };
  const lines = all(".sheet th[data-views]", section).map(heading =>
    element("tr", element("th", heading.dataset.full), ...picked.map(row => element("td", ...row.cells[heading.cellIndex].cloneNode(true).childNodes))),
  );
  const names = element("tr", element("td"), ...picked.map(row => element("th", row.dataset.name)));
  section.querySelector(".comparison table").replaceChildren(element("thead", names), element("tbody", ...lines));

  const verdicts = picked.flatMap((one, place) => picked.slice(place + 1).flatMap(other => judge(section, one, other)));
  section.querySelector(".comparison ul").replaceChildren(...verdicts.map(verdict => element("li", verdict)));
}

// Two rows are judged on every board that they share, by the paired tests that its rows carry.
function judge(section, ...rows) {
  const [first, second] = rows.map(row => JSON.parse(row.dataset.standsFor));
  const names = rows.map(row => `“${row.dataset.name}”`);
  const shared = Object.keys(first).filter(id => id in second);
  if (!shared.length) return [`${names.join(" and ")} share no test set, so nothing can be said between them.`];
  return shared.flatMap(id => {
    const board = document.getElementById(id);
    const entries = all(".sheet tbody tr", board);
    const [a, b] = [first, second].map((own, side) => ({
      ...entries.find(row => row.dataset.name === own[id]).dataset,
      name: names[side],
    }));
    const where = board === section ? "" : `${board.querySelector("h2").textContent}: `;
    const leaky = [a, b].find(one => one.untested === "contaminated");
    if (leaky) return [`${where}${leaky.name} trained on some of these test images, so there is no verdict.`];
    const facts = board.querySelector(".sheet").dataset;
    return [judgeScores(facts, a, b), judgeDarkSkin(facts, a, b)].filter(Boolean).map(verdict => where + verdict);
  });
}

function leader(a, b, losses) {
  return [[a, b], [b, a]].find(([one, other]) => other[losses].split(" ").includes(one.place));
}

function judgeScores({ score }, a, b) {
  const untested = [a, b].find(one => one.untested);
  if (untested) return `There is no test of ${score}: ${untested.name} has ${untested.untested}.`;
  const [better, worse] = leader(a, b, "beatenBy") ?? [];
  return better
    ? `${better.name} has a higher ${score} than ${worse.name}, beyond noise.`
    : `This test set cannot tell ${a.name} and ${b.name} apart in ${score}.`;
}

function judgeDarkSkin({ darkest, cases }, a, b) {
  if (!darkest) return null;
  if (!a.missed) return `This test set has no ${cases} in ${darkest}, so it says nothing of either there.`;
  const [better] = leader(a, b, "missesMoreThan") ?? [];
  const verdict = better ? `${better.name} misses fewer there, beyond noise.` : "That difference is within noise.";
  const alarms = a.alarms ? ` Their false alarms there are ${a.alarms} and ${b.alarms}.` : "";
  return `In ${darkest}, ${a.name} missed ${a.missed} ${cases} and ${b.name} ${b.missed}. ${verdict}${alarms}`;
}

document.addEventListener("click", event => {
  const { section } = chosen();
  const [link, button] = [event.target.closest("nav [data-board]"), event.target.closest("button")];
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    history.pushState(null, "", link.hash);
    render();
  }
  if (!button) return;
  const heading = button.closest("th");
  if (heading) {
    const reversed = { ascending: "descending", descending: "ascending" };
    change({ sort: heading.dataset.key, order: reversed[heading.ariaSort] ?? heading.dataset.first });
  }
  if (button.dataset.show) change({ show: button.dataset.show });
  if (button.dataset.clear) change(Object.fromEntries(button.dataset.clear.split(" ").map(name => [name, ""])));
  if ("compare" in button.dataset) section.querySelector(".comparison").scrollIntoView();
});

document.addEventListener("input", ({ target }) => {
  const { section, state } = chosen();
  const toggled = values => (target.checked ? [...values, target.value] : values.filter(one => one !== target.value));
  // One step of the history for a search, and not one for each letter.
  if (target.type === "search") change({ q: target.value }, { replace: state.has("q") });
  if (target.name === "sort") change({ sort: target.value, order: "" });
  if (target.name === "hide") change({ hide: toggled(state.getAll("hide")) });
  if (target.name === "pick") change({ pick: toggled(pickedRows(section, state).map(row => row.dataset.name)) });
});

for (const event of ["hashchange", "popstate", "pageshow"]) addEventListener(event, render);
render();
