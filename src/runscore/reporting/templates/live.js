// Keeps the page current, and says when it cannot.
const PAUSE = 1000; // milliseconds between requests
const PATIENCE = 5000; // for a sign of life; a drawing may take longer
const TOKEN = `runscore token ${location.pathname}`;

const page = document.getElementById("page");
const contact = document.getElementById("contact");
const sleep = () => new Promise((wake) => setTimeout(wake, PAUSE));
let drawnAt = new Date();
let isAlive = true;
let fault = "";
let request = new AbortController();

// Changes only the nodes that differ, so that a selection and the focus stay where they are.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  for (const child of [...old.children]) {
    if (child.id && !ids.has(child.id)) child.remove();
  }
  const spare = [...old.childNodes];
  for (const node of wanted) {
    const isAlike = (each) => each.nodeName === node.nodeName && each.id === node.id;
    const place = node.id ? spare.findIndex(isAlike) : spare[0] && isAlike(spare[0]) ? 0 : -1;
    if (place < 0) {
      old.insertBefore(node, spare[0] ?? null);
    } else {
      for (const passed of spare.splice(0, place)) passed.remove();
      patch(spare.shift(), node);
    }
  }
  for (const rest of spare) rest.remove();
}

// What the reader is looking at stays put, whatever grows or shrinks above it.
function keepingPlace(change) {
  const anchors = [...page.querySelectorAll("[id]")]
    .map((element) => ({ element, top: element.getBoundingClientRect().top }))
    .sort((a, b) => Math.abs(a.top) - Math.abs(b.top));
  const isScrolled = scrollY > 0;
  change();
  const anchor = anchors.find(({ element }) => element.isConnected);
  const shift = isScrolled && anchor ? anchor.element.getBoundingClientRect().top - anchor.top : 0;
  if (Math.abs(shift) >= 1) scrollBy(0, shift);
}

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  document.title = fresh.title;
  keepingPlace(() => patch(page, fresh.getElementById("page")));
}

function tell() {
  const trouble = isAlive ? fault : "Lost contact with the watcher.";
  const time = drawnAt.toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  const words = trouble ? [trouble, `This is how things stood on ${time}. Trying again.`] : ["Live", ""];
  contact.className = trouble ? "lost" : "live";
  words.forEach((text, place) => {
    if (contact.children[place].textContent !== text) contact.children[place].textContent = text;
  });
}

async function refresh() {
  const token = sessionStorage.getItem(TOKEN);
  if (!token && document.getElementById("unlock")) return;
  request = new AbortController();
  const headers = { Accept: "text/html", ...(token && { Authorization: `Bearer ${token}` }) };
  const answer = await fetch(location.pathname, { headers, signal: request.signal });
  const body = await answer.text();
  if (!answer.ok && answer.status !== 401) {
    fault = `The watcher cannot draw the page (${answer.status}).`;
    return;
  }
  show(body);
  [drawnAt, fault] = [new Date(), ""];
  if (answer.status === 401 && token) {
    sessionStorage.removeItem(TOKEN);
    document.getElementById("refused").hidden = false;
  }
}

async function keepDrawing() {
  for (;;) {
    await refresh().catch(() => (fault = "Lost contact with the watcher."));
    tell();
    await sleep();
  }
}

// A watcher that hangs, or a network that drops packets, never ends the request for the page.
async function keepListening() {
  for (;;) {
    await sleep();
    const asked = fetch("health", { signal: AbortSignal.timeout(PATIENCE) });
    isAlive = await asked.then((answer) => answer.text()).then(() => true, () => false);
    if (!isAlive) request.abort();
    tell();
  }
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(TOKEN, document.getElementById("token").value.trim());
});
keepDrawing();
keepListening();
