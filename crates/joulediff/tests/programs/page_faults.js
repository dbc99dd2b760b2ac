// Run in a report page, this comes to a list of what is wrong with its layout.
(() => {
  /** @type {string[]} */
  const faults = [];
  /** @type {(parent: ParentNode, selector: string) => Element[]} */
  const shown = (parent, selector) => Array.from(parent.querySelectorAll(selector)).filter((it) => it.getClientRects().length);
  document.querySelectorAll("details").forEach((fold) => { fold.open = true; });
  if (document.documentElement.scrollWidth > innerWidth) {
    faults.push("the page scrolls sideways");
  }
  if (document.querySelector("b, img") || document.scripts.length !== 1) {
    faults.push("a name became markup");
  }
  if (/NaN|\binf\b/.test(document.getElementsByTagName("main")[0].innerHTML)) {
    faults.push("a figure is not a number");
  }
  for (const figure of shown(document, "figure")) {
    const [name, drawings] = [figure.getAttribute("data-name"), shown(figure, ".drawing > svg")];
    const titles = shown(figure, ".axis").map((title) => title.textContent || "");
    if (drawings.length !== 1 || titles.length === 0 || !titles.every((title) => /^[^…]+ \([^()]+\)$/.test(title))) {
      faults.push(`${name} has ${drawings.length} drawings, with the axes ${titles}`);
      continue;
    }
    const frame = drawings[0].getBoundingClientRect();
    const labels = shown(figure, "text:not(.call text)").map((it) => ({ text: it.textContent, box: it.getBoundingClientRect() }));
    labels.forEach(({ text, box }, index) => {
      if (box.left < frame.left - 2 || box.right > frame.right + 2 || box.top < frame.top - 2 || box.bottom > frame.bottom + 2) {
        faults.push(`${name}: ${text} is cut off`);
      }
      if (Math.max(box.height, box.width) < 11) {
        faults.push(`${name}: ${text} is too small to read`);
      }
      for (const other of labels.slice(0, index)) {
        const across = Math.min(box.right, other.box.right) - Math.max(box.left, other.box.left);
        if (across > 2 && Math.min(box.bottom, other.box.bottom) - Math.max(box.top, other.box.top) > 3) {
          faults.push(`${name}: ${text} runs into ${other.text}`);
        }
      }
    });
  }
  return faults;
})();
