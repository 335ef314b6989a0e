// Returns each visible text whose contrast with what lies behind it is under 4.5, as WCAG counts it.
() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const parentOf = (element) => element.parentElement ?? element.getRootNode().host;
  const paint = (colour, opacity) => {
    Object.assign(canvas, { fillStyle: colour, globalAlpha: opacity });
    canvas.fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map((byte) => byte / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const contrast = (element) => {
    const layers = [];
    for (let layer = element; layer; layer = parentOf(layer)) layers.unshift(getComputedStyle(layer));
    let [behind, opacity] = [paint("white", 1), 1];
    for (const style of layers) {
      opacity *= style.opacity;
      behind = paint(style.backgroundColor, opacity);
    }
    const ink = paint(layers.at(-1).color, opacity);
    return Math.max(ink, behind) / Math.min(ink, behind);
  };
  const faint = new Set();
  const visit = (root) => {
    for (const element of root.querySelectorAll("*")) {
      if (element.shadowRoot) visit(element.shadowRoot);
      const text = [...element.childNodes].find((node) => node.nodeType === 3 && node.data.trim());
      if (!text || !element.checkVisibility({ opacityProperty: true, visibilityProperty: true })) continue;
      // A disabled control is faint on purpose, and an icon needs less contrast than letters do.
      if (element.closest(":disabled, [aria-disabled=true], textarea, [data-testid=stIconMaterial]")) continue;
      const ratio = contrast(element);
      const name = element.closest("[data-testid]")?.dataset.testid;
      if (ratio < 4.5) faint.add(`${ratio.toFixed(1)} ${name} .${element.getAttribute("class")}: ${text.data.slice(0, 20)}`);
    }
  };
  visit(document.body);
  return [...faint];
}
