// What a page needs from the browser and Streamlit does not offer: the visitor's stored id, clicks
// in our own HTML, drafts, the projector's keys, scrolling, the charts' common scale and
// translations. `bridge.py` mounts it.

const STORED_ID = "threadglass.visitor";
const PHONE = matchMedia("(max-width: 640px)");
const CONTROLS = "button, summary, a[href], input";
const DRAFTS = '[data-testid="stChatInput"] textarea, .st-key-pasted textarea';
// Step changes these elements, on a page of columns and on the State page.
const RESULTS = ".notices, .exchange, .cards .changed";
// Each scrolling list of Inspect, and the row that must be in view in it.
const MARKED_ROWS = {
  ".scroller": ".labelled mark",
  ".entries": '[aria-pressed="true"]',
  ".call-lanes": '[aria-pressed="true"]',
  '.open-call[data-tab="sent"] .list': ".cell:last-child mark",
};
// Streamlit writes English of its own in these elements.
const STREAMLIT_TEXTS = `[data-testid="stFileUploaderDropzone"], [data-testid="InputInstructions"],
  [data-testid="stTooltipContent"], [data-testid="stTooltipErrorContent"],
  [data-testid="stMainMenuPopover"], [role="listbox"]`;

// Streamlit calls this again whenever the data changes.
export default function ({ data, setStateValue, setTriggerValue }) {
  if (data.visitor) write("localStorage", STORED_ID, data.visitor);
  else setStateValue("visitor", read("localStorage", STORED_ID) ?? "");
  document.documentElement.lang = data.language;
  document.documentElement.classList.toggle("projector", data.projector);

  window.threadglassListeners?.abort();
  window.threadglassListeners = new AbortController();
  const { signal } = window.threadglassListeners;
  reportClicks((link) => setTriggerValue("go", link), signal);
  for (const type of ["keydown", "mousedown", "click"]) {
    window.addEventListener(type, commitAsMenuCloses, { signal, capture: true });
  }
  keepDrafts(signal);
  followSteps(signal);
  showMarkedRows(signal);
  watchPage(shareScale, signal);
  if (data.texts) translate(JSON.parse(data.texts), signal);
  if (data.projector) listenToKeys(signal);
}

// A browser may block its storage. The workspace and the drafts then last until a reload.
function read(storage, key) {
  try {
    return window[storage].getItem(key);
  } catch {
    return null;
  }
}

function write(storage, key, value) {
  try {
    window[storage].setItem(key, value);
  } catch {
    // See `read`.
  }
}

// A button with `data-go` is a `markup.link`. One with `data-show` scrolls to that selector.
function reportClicks(report, signal) {
  const onClick = (event) => {
    const shown = event.target.closest("[data-show]")?.dataset.show;
    if (shown) document.querySelector(shown).scrollIntoView();
    const button = event.target.closest("[data-go]");
    if (!button) return;
    // A column opens a call above its chart, which on a phone is out of view.
    if (PHONE.matches && button.closest(".call-plot")) {
      button.closest('[class*="st-key-thread-"]')?.querySelector(".route")?.scrollIntoView();
    }
    const isByKeyboard = event.detail === 0 && button === document.activeElement;
    if (isByKeyboard) keepFocus(button);
    report(JSON.parse(decodeURIComponent(button.dataset.go)));
  };
  document.addEventListener("click", onClick, { signal });
}

// Makes a menu's field report its text in the same request that closes the menu. A field reports
// when it loses the focus. A later report is dropped. An earlier one is undone by the closing
// request, which carries the old values of the menu's other fields.
function commitAsMenuCloses(event) {
  const field = document.activeElement;
  const menu = field.closest('[data-testid="stPopoverBody"]');
  // An open list of options lies outside its menu, and closes before the menu does.
  if (!menu || !field.matches("input, textarea") || field.ariaExpanded === "true") return;
  const closesMenu = event.type === "keydown" ? event.key === "Escape" : !menu.contains(event.target);
  if (!closesMenu) return;
  if (event.type === "mousedown") {
    event.preventDefault(); // The field keeps the focus until the click.
    return;
  }
  field.blur();
  if (event.target !== field) event.target.focus();
}

// Calls `onChange` now, and after each change of the page.
function watchPage(onChange, signal) {
  onChange();
  const observer = new MutationObserver(onChange);
  observer.observe(document.body, { childList: true, characterData: true, subtree: true });
  signal.addEventListener("abort", () => observer.disconnect());
}

// Streamlit forgets a half-written text at a page switch, a reload or a change of scenario. So the
// last box of each key is remembered, and its text goes into the next box of that key.
function keepDrafts(signal) {
  window.threadglassBoxes ??= new Map();
  const boxes = window.threadglassBoxes;
  const restore = () => {
    for (const box of document.querySelectorAll(DRAFTS)) {
      // While a scenario changes, an old column's box can stand in a new thread's container.
      if (box.closest('[data-stale="true"]')) continue;
      const keys = draftKeys(box);
      if (boxes.get(keys[0]) === box) continue;
      const earlier = keys.map((key) => boxes.get(key)).find(Boolean);
      const draft = earlier ? earlier.value : storedDraft(keys);
      if (earlier && !earlier.isConnected) earlier.value = "";
      for (const key of keys) boxes.set(key, box);
      if (draft && box.value !== draft) fill(box, draft);
    }
  };
  const save = () => {
    for (const [key, box] of boxes) write("sessionStorage", key, box.value);
  };
  watchPage(restore, signal);
  window.addEventListener("pagehide", save, { signal });
}

// Another scenario has new columns with new keys, so a draft is also kept under its page and thread.
function draftKeys(box) {
  const keyOf = (element) => element.className.match(/st-key-\S+/)[0];
  const keys = [keyOf(box.closest('[class*="st-key-"]'))];
  const column = box.closest('[class*="st-key-thread-"]');
  if (column) keys.push(location.pathname + keyOf(column));
  return keys;
}

function storedDraft(keys) {
  return keys.map((key) => read("sessionStorage", key)).find((draft) => draft !== null);
}

function fill(box, text) {
  // React sees a new value only through the prototype's setter and an event.
  Reflect.set(HTMLTextAreaElement.prototype, "value", text, box);
  box.dispatchEvent(new Event("input", { bubbles: true }));
  // A text area reports its value only when it loses the focus.
  setTimeout(() => box.dispatchEvent(new FocusEvent("focusout", { bubbles: true })));
}

// The answer to a click replaces the button, which would send the focus back to the top of the page.
function keepFocus(button) {
  const panel = button.closest('[data-testid="stElementContainer"]');
  const position = [...panel.querySelectorAll("button")].indexOf(button);
  const observer = new MutationObserver(() => {
    panel.querySelectorAll("button")[position]?.focus();
    observer.disconnect();
  });
  observer.observe(panel, { childList: true, subtree: true });
}

// Binds the keys that the projector's bar lists. `projector.py` draws that bar.
function listenToKeys(signal) {
  const onKey = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const focused = event.target;
    if (["Enter", " "].includes(event.key) && focused.matches(CONTROLS)) {
      // A switch is a checkbox, which by itself acts on Space only.
      if (event.key === "Enter" && focused.type === "checkbox") focused.click();
      return;
    }
    const pages = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (pages) document.querySelector('[data-testid="stMain"]').scrollBy(0, pages * innerHeight);
    // With Num Lock off, the keypad's arrows have codes of their own.
    const key = [...document.querySelectorAll("kbd[data-codes]")].find(({ dataset }) =>
      dataset.codes.split(" ").some((code) => code === event.code || code === event.key),
    );
    if (!key) return;
    event.preventDefault();
    focused.blur();
    if (!event.repeat) [...document.querySelectorAll(key.dataset.control)].at(-1)?.click();
  };
  document.addEventListener("keydown", onKey, { signal });
  // A button that kept the focus after a mouse click would take the next Enter.
  const blurAfterMouseClick = (event) => {
    if (event.detail > 0) event.target.closest(".stButton button")?.blur();
  };
  document.addEventListener("click", blurAfterMouseClick, { signal });
  // Community Cloud shows the app in a frame, which gets no keys until it has the focus.
  window.focus();
  window.frameElement?.ownerDocument.addEventListener("keydown", onKey, { signal });
}

// On a phone, Step and Play bring what they changed into view, until the visitor takes over.
function followSteps(signal) {
  const results = () => [...document.querySelectorAll(RESULTS)];
  let before = null; // The results' texts at the last click, while the page follows the changes.
  const onClick = ({ target }) => {
    const isStep = PHONE.matches && target.closest(".st-key-transport");
    before = isStep ? results().map((result) => result.textContent) : null;
  };
  document.addEventListener("click", onClick, { signal });
  for (const gesture of ["wheel", "touchmove"]) {
    document.addEventListener(gesture, () => (before = null), { signal, passive: true });
  }
  watchPage(() => {
    if (!before) return;
    const changed = results().find((result, index) => result.textContent !== before[index]);
    changed?.scrollIntoView({ block: "end" });
  }, signal);
}

// A scrolling list that has just been drawn opens at its marked row.
function showMarkedRows(signal) {
  const shown = new WeakSet();
  const show = () => {
    for (const [list, marked] of Object.entries(MARKED_ROWS)) {
      const row = document.querySelector(`${list} ${marked}`);
      if (!row || shown.has(row)) continue;
      shown.add(row);
      const scroller = row.closest(list);
      const [inner, outer] = [row.getBoundingClientRect(), scroller.getBoundingClientRect()];
      if (inner.bottom > outer.bottom) scroller.scrollTop += inner.bottom - outer.bottom + inner.height;
      if (inner.top < outer.top) scroller.scrollTop += inner.top - outer.top - inner.height;
      if (inner.right > outer.right) scroller.scrollLeft += inner.right - outer.right + inner.width;
    }
  };
  watchPage(show, signal);
}

// Gives all charts of calls the scale of the tallest. The server cannot, as it redraws one alone.
function shareScale() {
  const charts = [...document.getElementsByClassName("call-chart")];
  const top = Math.max(...charts.map((chart) => chart.dataset.top));
  for (const chart of charts) chart.style.setProperty("--top", top);
}

// Swaps Streamlit's own English for `texts`, and swaps it back when the language changes.
function translate(texts, signal) {
  const originals = new Map();
  const translated = (english) => {
    for (const [source, target] of Object.entries(texts)) {
      const [start, end] = source.split("{value}");
      if (english === source) return target;
      if (end !== undefined && english.startsWith(start) && english.endsWith(end)) {
        const value = english.slice(start.length, english.length - end.length);
        return target.split("{value}").join(value);
      }
    }
    return english;
  };
  const swap = () => {
    for (const node of originals.keys()) if (!node.isConnected) originals.delete(node);
    for (const place of document.querySelectorAll(STREAMLIT_TEXTS)) {
      const walker = document.createTreeWalker(place, NodeFilter.SHOW_TEXT);
      for (let node = walker.nextNode(); node; node = walker.nextNode()) {
        const text = translated(node.data);
        if (text === node.data) continue;
        originals.set(node, node.data);
        node.data = text;
      }
    }
  };
  watchPage(swap, signal);
  signal.addEventListener("abort", () => originals.forEach((text, node) => (node.data = text)));
}
