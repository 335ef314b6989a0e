// Scrolls new results into view, unless the visitor is using a control.

const IN_USE = 'input:focus, textarea:focus, button:active, [data-testid="stPopoverBody"]';

export default function ({ data }) {
  // This happens once for each comparison, so a visitor who scrolls back to the form stays there.
  if (window.threadglassResults === data.comparison) return;
  window.threadglassResults = data.comparison;
  requestAnimationFrame(() => {
    if (!document.querySelector(IN_USE)) document.querySelector(".compared")?.scrollIntoView();
  });
}
