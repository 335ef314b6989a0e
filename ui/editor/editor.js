// A code editor: a transparent textarea over a coloured copy of its text. `widget.py` mounts it.
// The text stays here while it is typed, and goes to the server on Run or when the focus leaves.

const INDENT = "    ";
// A text can be lost with the connection, so the editor waits only this long for an answer.
const PATIENCE_MS = 3000;
const KEYWORDS = `and as assert async await break class continue def del elif else except finally for
  from global if import in is lambda nonlocal not or pass raise return try while with yield`;
const TOKEN = new RegExp(
  Object.entries({
    comment: /#.*/.source,
    string: /(?:\b[rbfuRBFU]{1,2})?(?:(?<long>"""|''')(?:\\[^]|[^])*?(?:\k<long>|$)|(?<quote>["'])(?:\\.|.)*?(?:\k<quote>|(?=\n)|$))/.source,
    decorator: /@[\w.]+/.source,
    keyword: `\\b(?:${KEYWORDS.split(/\s+/).join("|")})\\b`,
    constant: /\b(?:True|False|None|\d[\w.]*)\b/.source,
    call: /\b\w+(?=\()/.source,
  })
    .map(([kind, pattern]) => `(?<${kind}>${pattern})`)
    .join("|"),
  "g",
);
const MARKUP = `
  <div class="scroller"><div class="sheet">
    <div class="numbers" aria-hidden="true"></div>
    <pre aria-hidden="true"></pre>
    <textarea spellcheck="false" autocorrect="off" autocapitalize="off" autocomplete="off"
      aria-describedby="hint"></textarea>
  </div></div>
  <div class="footer">
    <button type="button" class="run"></button><button type="button" class="undo"></button><span id="hint"></span>
  </div>`;

// Streamlit calls this again whenever the data or the theme changes.
export default function ({ data, parentElement, setTriggerValue }) {
  if (parentElement.editor?.key !== data.key) {
    parentElement.editor?.close();
    parentElement.editor = new Editor(parentElement, data);
  }
  const { editor } = parentElement;
  editor.report = (sent) => setTriggerValue("sent", sent);
  editor.update(data);
  return () => editor.close();
}

class Editor {
  closing = new AbortController();
  heldClick = null;

  constructor(parent, { key, code }) {
    this.key = key;
    this.root = element("div", "editor");
    this.root.innerHTML = MARKUP;
    parent.append(this.root);
    this.box = this.root.querySelector("textarea");
    this.button = this.root.querySelector(".run");
    this.undo = this.root.querySelector(".undo");
    // The draft outlives this editor, and a reload too.
    this.draft = {
      text: code,
      base: code, // The last text that came from the server.
      origin: null, // The stored text that the editing began from. Another tab may have replaced it.
      sent: [], // The texts that the server has not answered yet.
      replaced: null, // What the box held before a text from the server took its place.
      edited: false, // Whether the text has changed since it ran, so that no line is marked.
      refused: false, // Whether the server's last answer was a refusal.
      ...readDraft(key),
    };
    this.draft.origin ??= this.draft.base;
    this.box.value = this.draft.text;
    this.listen();
  }

  listen() {
    const { signal } = this.closing;
    const on = (target, type, listener, capture) => target.addEventListener(type, listener, { signal, capture });
    on(this.box, "input", () => {
      Object.assign(this.draft, { edited: true, replaced: null });
      this.paint();
    });
    on(this.box, "keydown", (event) => this.onKey(event));
    on(this.box, "scroll", () => this.box.scrollTo(0, 0));
    on(this.root, "focusout", ({ relatedTarget }) => {
      if (!this.root.contains(relatedTarget)) this.save();
    });
    // Safari gives a button no focus, so a press would count as leaving.
    on(this.button, "mousedown", (event) => event.preventDefault());
    on(this.button, "click", () => {
      this.send(true);
      this.button.focus(); // A phone's keyboard would cover the result.
    });
    on(this.undo, "click", () => this.bringBack());
    on(window, "click", (event) => this.holdClick(event), true);
    // The error's message takes room from the editor, which could push the marked line out of view.
    const resizing = new ResizeObserver(() => this.showMarkedLine());
    resizing.observe(this.root);
    signal.addEventListener("abort", () => resizing.disconnect());
  }

  update(data) {
    const { draft, box } = this;
    const isFirst = !this.data;
    const code = data.code.replace(/\r\n?/g, "\n"); // A textarea has only these line ends.
    this.takeServerText(code, data.receipt, isFirst);
    if (!isFirst && data.errorLine !== this.data.errorLine && box.value === code) draft.edited = false;
    this.data = data;
    box.ariaLabel = data.label;
    this.button.textContent = data.runLabel;
    this.undo.textContent = data.undoLabel;
    this.root.querySelector("#hint").textContent = data.hint;
    this.paint();
    if (isFirst && box.value !== code) this.sendRestoredDraft();
    if (!this.isWaiting) this.releaseClick();
  }

  // Puts the server's text into the box, unless that would replace what the visitor is typing.
  takeServerText(code, receipt, isFirst) {
    const { draft, box } = this;
    const isNew = code !== draft.base;
    const answered = draft.sent.findLastIndex(({ id, text }) => id === receipt || (isNew && text === code));
    const answer = draft.sent[answered];
    draft.sent = draft.sent.slice(answered + 1);
    if (answer?.text === code) draft.origin = code;

    const isUnedited = this.seen.every((text) => text === box.value);
    const isTyping = answer ? box.value !== answer.text : isFirst || this.root.matches(":focus-within");
    if (box.value !== code && (isUnedited || (isNew && !isTyping))) {
      Object.assign(draft, { replaced: box.value, sent: [], edited: false });
      box.value = code;
    }
    if (box.value === code) draft.origin = code;
    draft.base = code;

    if (answer) {
      draft.refused = answer.text !== code && !isUnedited;
      // A held click might leave the page, and the refusal would go unseen.
      if (draft.refused) this.heldClick = null;
    }
  }

  // A restored draft is offered to the server once, however often its editor is drawn anew.
  sendRestoredDraft() {
    const name = this.key + this.box.value;
    if (offeredDrafts.has(name)) return;
    offeredDrafts.add(name);
    this.send(false);
  }

  // The texts that this tab knows of. The server keeps any other text that this tab writes over.
  get seen() {
    return [this.draft.origin, ...this.draft.sent.map(({ text }) => text)];
  }

  get isWaiting() {
    const last = this.draft.sent.at(-1);
    return last !== undefined && Date.now() - last.at < PATIENCE_MS;
  }

  paint() {
    const { draft, root } = this;
    draft.text = this.box.value;
    writeDraft(this.key, draft);
    const marked = draft.edited || this.isWaiting ? null : this.data.errorLine;
    const lines = highlightedLines(draft.text);
    const numbers = lines.map((_, index) => element("div", "", index + 1));
    const markedNumber = numbers[marked - 1];
    markedNumber?.classList.add("error");
    lines[marked - 1]?.classList.add("error");
    root.querySelector(".numbers").replaceChildren(...numbers);
    root.querySelector("pre").replaceChildren(...lines);
    root.style.setProperty("--lines", lines.length);
    this.undo.hidden = !draft.replaced;
    this.box.ariaInvalid = String(Boolean(marked));
    if (marked !== this.marked) this.showMarkedLine();
    this.marked = marked;
  }

  showMarkedLine() {
    const scroller = this.root.querySelector(".scroller");
    const line = scroller.querySelector(".error");
    if (line) scroller.scrollTop = line.offsetTop - (scroller.clientHeight - line.offsetHeight) / 2;
  }

  // Sends the text, unless the server has it already.
  save() {
    const { sent, base, refused } = this.draft;
    const known = this.isWaiting ? [sent.at(-1).text] : [base, ...this.seen];
    // After a refusal, the server must also hear that the text is back to the stored one.
    if ((refused && !this.isWaiting) || known.some((text) => text !== this.box.value)) this.send(false);
  }

  // The browser's own undo does not reach back past a text from the server. The two texts change
  // places, since the one that leaves may be another tab's work.
  bringBack() {
    [this.box.value, this.draft.replaced] = [this.draft.replaced, this.box.value];
    this.send(false);
  }

  send(run) {
    const sent = { id: Math.random().toString(36), text: this.box.value, run, at: Date.now() };
    const { seen } = this;
    this.draft.sent.push(sent);
    if (run) this.draft.edited = false;
    this.paint();
    if (run) this.root.scrollIntoView({ block: "nearest" });
    this.report({ ...sent, seen });
  }

  // When a click and a save reach Streamlit together, it calls the button's callback first. That
  // would act on the old text, and the save would undo a reset. A page link would drop the save.
  // So the click waits for the answer.
  holdClick(event) {
    const button = event.target.closest?.('.stButton button, a[data-testid="stTopNavLink"], a[data-testid="stSidebarNavLink"]');
    if (!button || !event.isTrusted || !this.isWaiting) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    this.heldClick = button;
    setTimeout(() => this.releaseClick(), PATIENCE_MS);
  }

  releaseClick() {
    this.heldClick?.click();
    this.heldClick = null;
  }

  onKey(event) {
    event.stopPropagation(); // The page's shortcuts cannot tell that this is a place to type.
    if (event.isComposing) return;
    const { box, draft } = this;
    const isCommand = event.ctrlKey || event.metaKey;
    const isUndo = isCommand && !event.shiftKey && event.code === "KeyZ";
    if (event.key === "Enter" && isCommand) this.send(true);
    else if (event.key === "Enter") this.breakLine();
    else if (event.key === "Escape") this.button.focus();
    else if (event.key === "Tab" && !isCommand && !event.altKey) indent(box, event.shiftKey);
    else if (isUndo && draft.replaced) this.bringBack();
    else return;
    event.preventDefault();
  }

  breakLine() {
    const { box, root } = this;
    const before = box.value.slice(lineStart(box), box.selectionStart);
    const opensBlock = /^[^#]*[:([{]\s*$/.test(before);
    type("\n" + before.match(/^[ \t]*/)[0] + (opensBlock ? INDENT : ""));
    // The browser follows the caret only when it does the typing itself.
    const row = box.value.slice(0, box.selectionStart).split("\n").length - 1;
    root.querySelector(".numbers").children[row].scrollIntoView({ block: "nearest" });
  }

  close() {
    this.closing.abort();
    this.releaseClick();
    this.root.remove();
  }
}

const offeredDrafts = new Set();
const drafts = new Map();

function readDraft(key) {
  try {
    return drafts.get(key) ?? JSON.parse(sessionStorage.getItem(`threadglass.editor.1.${key}`));
  } catch {
    return null;
  }
}

function writeDraft(key, draft) {
  drafts.set(key, draft);
  try {
    sessionStorage.setItem(`threadglass.editor.1.${key}`, JSON.stringify(draft));
  } catch {
    // With storage blocked, a draft lasts until a reload.
  }
}

function element(name, className, textContent = "") {
  return Object.assign(document.createElement(name), { className, textContent });
}

// Returns an element for each line of the text. A long string's token can cover several lines.
function highlightedLines(text) {
  const lines = [element("div", "")];
  const add = (part, kind) => {
    for (const [index, piece] of part.split("\n").entries()) {
      if (index > 0) lines.push(element("div", ""));
      lines.at(-1).append(kind ? element("span", kind, piece) : piece);
    }
  };
  let end = 0;
  for (const { 0: token, index, groups } of text.matchAll(TOKEN)) {
    add(text.slice(end, index));
    add(token, Object.keys(groups).find((kind) => groups[kind]));
    end = index + token.length;
  }
  add(text.slice(end));
  return lines;
}

// Types at the caret. No other way of changing a textarea keeps the browser's undo.
function type(text) {
  document.execCommand(text ? "insertText" : "delete", false, text);
}

function lineStart({ value, selectionStart }) {
  return value.slice(0, selectionStart).lastIndexOf("\n") + 1;
}

// Indents the selected lines, or takes one indent away. With only a caret, it types an indent.
function indent(box, isBack) {
  const { value, selectionStart, selectionEnd } = box;
  const start = lineStart(box);
  const isCaret = selectionStart === selectionEnd;
  if (isCaret && !isBack) return type(INDENT.slice((selectionStart - start) % INDENT.length));
  const end = (value + "\n").indexOf("\n", isCaret ? selectionEnd : selectionEnd - 1);
  const lines = value.slice(start, end);
  const shifted = isBack ? lines.replace(/^(?: {1,4}|\t)/gm, "") : lines.replace(/^(?=.)/gm, INDENT);
  if (shifted === lines) return;
  box.setSelectionRange(start, end);
  type(shifted);
  const caret = Math.max(start, selectionStart + shifted.length - lines.length);
  if (isCaret) box.setSelectionRange(caret, caret);
  else box.setSelectionRange(start, start + shifted.length);
}
