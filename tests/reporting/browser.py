"""A real browser, and what makes a page whole and readable in it."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '</title></style><img src=x onerror="alert(1)"><script>alert(2)</script> $x$ {{ 7*7 }}'
A4 = 688  # the pixels between its margins
LAYOUTS = [("screen", 390), ("screen", 800), ("screen", 1280), ("print", A4)]

needs_browser = pytest.mark.skipif(not PROGRAM, reason="there is no chromium on PATH")

_FLAWS = r"""() => {
  const flaws = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const rgb = (colour) => colour.match(/[\d.]+/g).slice(0, 3).map((each) => each / 255);
  const light = (colour) => rgb(colour).map((c) => ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  if (document.documentElement.scrollWidth > innerWidth) flaws.push("the page is too wide");
  while (texts.nextNode()) {
    const node = texts.currentNode, parent = node.parentElement, range = new Range();
    if (!node.data.trim() || !parent.checkVisibility() || parent.closest("#contact")) continue;
    const style = getComputedStyle(parent), card = parent.closest(".card") ?? document.body;
    const flaw = (kind) => flaws.push(`${kind}: ${node.data.slice(0, 40)}`);
    range.selectNode(node);
    const own = range.getBoundingClientRect(), frame = card.getBoundingClientRect();
    if (own.left < frame.left || own.right > frame.right) flaw("cut off");
    if (parseFloat(style.fontSize) < 11) flaw("tiny");
    const ratio = light(style.color) / light(getComputedStyle(card).backgroundColor);
    if (Math.max(ratio, 1 / ratio) < 4.5) flaw("faint");
    for (const number of node.data.matchAll(/\d[\d,.]+\d/g)) {
      range.setStart(node, number.index);
      range.setEnd(node, number.index + number[0].length);
      if (range.getClientRects().length > 1 && !parent.closest("footer")) flaw("broken");
    }
  }
  for (const axis of document.querySelectorAll(".ticks")) {
    const boxes = [...axis.children].filter((each) => each.checkVisibility())
      .map((each) => each.getBoundingClientRect());
    if (boxes.some((box, i) => i && box.left < boxes[i - 1].right)) flaws.push("labels overlap");
  }
  return flaws;
}"""


@contextmanager
def chromium():
    """It can resolve no name."""
    with sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=PROGRAM, args=[rules])


def flaws(tab):
    """What is cut off, tiny, faint or broken over two lines, in each layout and theme."""
    found = set()
    for media, width in LAYOUTS:
        tab.set_viewport_size({"width": width, "height": 800})
        for scheme in ("light", "dark"):
            tab.emulate_media(media=media, color_scheme=scheme)
            found |= {f"{media} {width}: {flaw}" for flaw in tab.evaluate(_FLAWS)}
    tab.emulate_media(media="screen", color_scheme="light")
    return sorted(found)
