// Scrolls new results or an opened call into view, unless the visitor is using a control.

const IN_USE = 'input:focus, textarea:focus, button:active, [data-testid="stPopoverBody"]';

export default function ({ data: { selector, block, version } }) {
  // This happens once for each version, so a visitor who scrolls back to the form stays there.
  const shown = (window.threadglassShown ??= {});
  if (shown[selector] === version) return;
  shown[selector] = version;
  requestAnimationFrame(() => {
    if (!document.querySelector(IN_USE)) document.querySelector(selector)?.scrollIntoView({ block });
  });
}
