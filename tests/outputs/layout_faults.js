// List the text of a page that is clipped, that leaves its box, or that overlaps other text or a plot.
(onPaper) => {
  const SLACK = 1;
  const faults = [];
  const drawn = [];
  const pageWidth = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > pageWidth) faults.push("the page is wider than its window");

  function place(element, rect, text) {
    // Lines of type may touch, so only the middle of each counts.
    const inset = element.matches("svg") ? 0 : rect.height / 4;
    const seen = { left: rect.left, right: rect.right, top: rect.top + inset, bottom: rect.bottom - inset };
    let scrolls = false;
    for (let box = element; box !== document.body; box = box.parentElement) {
      const style = getComputedStyle(box);
      if (style.display === "inline" || box.matches("svg *")) continue;
      const edges = box.getBoundingClientRect();
      if (style.overflowX === "auto" && !onPaper) {
        // The reader can scroll to the rest.
        scrolls = true;
        for (const side of ["left", "top"]) seen[side] = Math.max(seen[side], edges[side]);
        for (const side of ["right", "bottom"]) seen[side] = Math.min(seen[side], edges[side]);
        if (seen.right <= seen.left || seen.bottom <= seen.top) return;
      }
      const beyond = Math.max(edges.left - seen.left, seen.right - edges.right, seen.bottom - edges.bottom);
      if (beyond > SLACK) return faults.push(`"${text}" leaves its ${box.tagName}.${box.className}`);
    }
    if (!scrolls && seen.right > pageWidth + SLACK) faults.push(`"${text}" leaves the page`);
    drawn.push({ ...seen, text, element });
  }

  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (!node.data.trim() || !node.parentElement.checkVisibility()) continue;
    range.selectNodeContents(node);
    for (const rect of range.getClientRects()) if (rect.width) place(node.parentElement, rect, node.data.trim());
  }
  for (const plot of document.querySelectorAll("svg:not(svg svg)")) {
    if (plot.checkVisibility()) place(plot, plot.getBoundingClientRect(), "a plot");
  }

  drawn.sort((a, b) => a.top - b.top);
  for (const [at, a] of drawn.entries()) {
    for (let next = at + 1; next < drawn.length && drawn[next].top < a.bottom - SLACK; next++) {
      const b = drawn[next];
      const isOwnText = [a, b].some(({ element }) => element.matches("svg") && element.contains(a.element) && element.contains(b.element));
      if (!isOwnText && Math.min(a.right, b.right) - Math.max(a.left, b.left) > SLACK) faults.push(`"${a.text}" overlaps "${b.text}"`);
    }
  }
  return faults;
};
