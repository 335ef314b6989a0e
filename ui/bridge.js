const STORED_ID = "threadglass.visitor";
const PHONE = matchMedia("(max-width: 640px)");
const CONTROLS = "button, summary, a[href], input";
const DRAFTS = '[data-testid="stChatInput"] textarea, .st-key-pasted textarea';
// What a step changes, on a page of columns and on the State page.
const RESULTS = ".notices, .exchange, .cards .changed";
// Where Streamlit writes English of its own.
const BUILT_IN = `[data-testid="stFileUploaderDropzone"], [data-testid="InputInstructions"],
  [data-testid="stTooltipContent"], [data-testid="stTooltipErrorContent"],
  [data-testid="stMainMenuPopover"], [role="listbox"]`;

export default function ({ data, setStateValue, setTriggerValue }) {
  let stored = "";
  try {
    if (data.visitor) localStorage.setItem(STORED_ID, data.visitor);
    stored = localStorage.getItem(STORED_ID) || "";
  } catch {
    // With storage blocked, the workspace lasts until a reload.
  }
  if (!data.visitor) setStateValue("visitor", stored);
  document.documentElement.lang = data.language;
  document.documentElement.classList.toggle("projector", data.projector);

  const onClick = (event) => {
    const shown = event.target.closest("[data-show]")?.dataset.show;
    if (shown) document.querySelector(shown).scrollIntoView();
    const button = event.target.closest("[data-go]");
    if (!button) return;
    if (event.detail === 0 && button === document.activeElement) keepFocus(button);
    setTriggerValue("go", JSON.parse(decodeURIComponent(button.dataset.go)));
  };

  // This function runs again whenever its data changes.
  window.threadglassListeners?.abort();
  const { signal } = (window.threadglassListeners = new AbortController());
  document.addEventListener("click", onClick, { signal });
  for (const type of ["keydown", "mousedown", "click"]) {
    window.addEventListener(type, commitAsMenuCloses, { signal, capture: true });
  }
  keepDrafts(signal);
  followSteps(signal);
  showMarkedRow(signal);
  if (data.texts) translate(JSON.parse(data.texts), signal);
  if (data.projector) listenToKeys(signal);
}

// A field reports what was typed when it loses the focus, and that must go out together with its
// menu's closing. Any later it is dropped. Any earlier, the closing brings the old values of the
// menu's other fields, which undo it.
function commitAsMenuCloses(event) {
  const field = document.activeElement;
  const menu = field.closest('[data-testid="stPopoverBody"]');
  // An open list of options lies outside its menu, and closes before the menu does.
  if (!menu || !field.matches("input, textarea") || field.ariaExpanded === "true") return;
  if (event.type === "keydown" ? event.key !== "Escape" : menu.contains(event.target)) return;
  if (event.type === "mousedown") return event.preventDefault();
  field.blur();
  if (event.target !== field) event.target.focus();
}

function watchPage(onChange, signal) {
  const observer = new MutationObserver(onChange);
  observer.observe(document.body, { childList: true, characterData: true, subtree: true });
  signal.addEventListener("abort", () => observer.disconnect());
}

// Streamlit forgets a half-written text with its box: at a page switch, a reload or another scenario.
function keepDrafts(signal) {
  const boxes = (window.threadglassBoxes ??= new Map());
  const keyOf = (element) => element?.className.match(/st-key-\S+/)[0];
  const stored = (act) => {
    try {
      return act(sessionStorage);
    } catch {
      // With storage blocked, a draft lasts until a reload.
    }
  };
  const restore = () => {
    for (const box of document.querySelectorAll(DRAFTS)) {
      const key = keyOf(box.closest('[class*="st-key-"]'));
      if (boxes.get(key) === box) continue;
      // Another scenario has new columns, so a draft also waits under its page and thread.
      const thread = keyOf(box.closest('[class*="st-key-thread-"]'));
      const keys = thread ? [key, location.pathname + thread] : [key];
      const earlier = keys.map((name) => boxes.get(name)).find(Boolean);
      const draft = earlier?.value ?? stored((storage) => storage.getItem(key) ?? storage.getItem(keys.at(-1)));
      if (earlier && !earlier.isConnected) earlier.value = "";
      keys.forEach((name) => boxes.set(name, box));
      if (!draft || box.value === draft) continue;
      // React sees a new value only through the prototype's setter and an event.
      Reflect.set(HTMLTextAreaElement.prototype, "value", draft, box);
      box.dispatchEvent(new Event("input", { bubbles: true }));
      // A text area reports its value only when it loses the focus.
      setTimeout(() => box.dispatchEvent(new FocusEvent("focusout", { bubbles: true })));
    }
  };
  const save = () => boxes.forEach((box, key) => stored((storage) => storage.setItem(key, box.value)));
  restore();
  watchPage(restore, signal);
  window.addEventListener("pagehide", save, { signal });
}

// The answer to a click replaces the button, which would send a keyboard back to the top.
function keepFocus(button) {
  const panel = button.closest('[data-testid="stElementContainer"]');
  const position = [...panel.querySelectorAll("button")].indexOf(button);
  const observer = new MutationObserver(() => {
    panel.querySelectorAll("button")[position]?.focus();
    observer.disconnect();
  });
  observer.observe(panel, { childList: true, subtree: true });
}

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
  const letGo = ({ detail, target }) => detail && target.closest(".stButton button")?.blur();
  document.addEventListener("click", letGo, { signal });
  // Community Cloud shows the app in a frame, which gets no keys until it has the focus.
  window.focus();
  window.frameElement?.ownerDocument.addEventListener("keydown", onKey, { signal });
}

// On a phone, Step and Play bring what they changed into view, until the visitor takes over.
function followSteps(signal) {
  const results = () => [...document.querySelectorAll(RESULTS)];
  let before = null;
  const onClick = ({ target }) => {
    const steps = PHONE.matches && target.closest(".st-key-transport");
    before = steps ? new Map(results().map((result, at) => [at, result.textContent])) : null;
  };
  document.addEventListener("click", onClick, { signal });
  for (const gesture of ["wheel", "touchmove"]) {
    document.addEventListener(gesture, () => (before = null), { signal, passive: true });
  }
  watchPage(() => {
    if (!before) return;
    const changed = results().find((result, at) => result.textContent !== before.get(at));
    changed?.scrollIntoView({ block: "end" });
  }, signal);
}

// A timeline that has just been drawn opens at the message that holds the fact.
function showMarkedRow(signal) {
  const shown = new WeakSet();
  const show = () => {
    const row = document.querySelector(".scroller .labelled mark");
    if (!row || shown.has(row)) return;
    shown.add(row);
    const scroller = row.closest(".scroller");
    const below = row.getBoundingClientRect().bottom - scroller.getBoundingClientRect().bottom;
    if (below > 0) scroller.scrollTop += below + row.offsetHeight;
  };
  show();
  watchPage(show, signal);
}

function translate(texts, signal) {
  const originals = new Map();
  const translated = (english) => {
    for (const [source, target] of Object.entries(texts)) {
      const [start, end] = source.split("{value}");
      if (english === source) return target;
      if (end !== undefined && english.startsWith(start) && english.endsWith(end)) {
        return target.split("{value}").join(english.slice(start.length, english.length - end.length));
      }
    }
    return english;
  };
  const swap = () => {
    for (const node of originals.keys()) if (!node.isConnected) originals.delete(node);
    for (const place of document.querySelectorAll(BUILT_IN)) {
      const walker = document.createTreeWalker(place, NodeFilter.SHOW_TEXT);
      for (let node; (node = walker.nextNode()); ) {
        const text = translated(node.data);
        if (text === node.data) continue;
        originals.set(node, node.data);
        node.data = text;
      }
    }
  };
  swap();
  watchPage(swap, signal);
  signal.addEventListener("abort", () => originals.forEach((text, node) => (node.data = text)));
}
