// Reports to form.py what Streamlit would drop without a word.

const HAD_CHOICES = "threadglass.compare";

export default function ({ data, setTriggerValue }) {
  // The tab remembers that it had choices, so the page can say when the server has lost them.
  try {
    if (data.edited) sessionStorage.setItem(HAD_CHOICES, "1");
    else if (sessionStorage.getItem(HAD_CHOICES)) {
      sessionStorage.removeItem(HAD_CHOICES);
      setTriggerValue("lost", "choices");
    }
  } catch {
    // With storage blocked, a reload makes a new visitor.
  }

  // Streamlit ignores a paste that is too long, and says nothing.
  const onInput = ({ target }) => {
    if (target.closest(".st-key-pasted") && target.value.length > data.longest) {
      setTriggerValue("lost", "paste");
    }
  };
  // Streamlit also drops what was typed in a list's box, unless Enter follows.
  const commit = (event) => {
    const box = document.activeElement;
    const list = box?.closest(".st-key-policies, .st-key-watch");
    const isLeaving = event.key
      ? event.key === "Tab"
      : !list?.contains(event.target) && !event.target.closest('[role="listbox"]');
    if (list && isLeaving && box.value?.trim()) {
      setTriggerValue("typed", [list.matches(".st-key-watch") ? "watch" : "policies", box.value]);
    }
  };

  window.threadglassForm?.abort();
  const { signal } = (window.threadglassForm = new AbortController());
  document.addEventListener("input", onInput, { signal, capture: true });
  document.addEventListener("pointerdown", commit, { signal, capture: true });
  document.addEventListener("keydown", commit, { signal, capture: true });
}
