// Every page works without this. It adds dropping a file, progress in place, and the step from learning to filling.

const POLL_MILLISECONDS = 1000;
const UNFINISHED = "[data-live=queued], [data-live=running]";
const NO_ANSWER = "Imputo did not answer. Check the connection, and try again.";

function showError(text) {
  const error = document.getElementById("error");
  error.textContent = text;
  error.hidden = false;
  error.focus();
}

// Posts a form without leaving the page, so that a refusal loses neither the chosen file nor the other fields.
function send(form, body, { succeeded, progressed = () => {}, failed = () => {} }) {
  const request = new XMLHttpRequest();
  request.open("POST", form.action);
  request.setRequestHeader("Accept", "text/html");
  request.responseType = "document";
  request.upload.onprogress = (event) => progressed(event.loaded / event.total);
  request.onloadend = () => {
    if (request.status === 200) return succeeded(request.responseURL);
    if (request.status === 401) return location.reload();
    failed();
    showError(request.response?.getElementById("error")?.textContent ?? NO_ANSWER);
  };
  request.send(body);
}

function takeFiles(form) {
  const input = form.elements.file;
  const bar = form.querySelector("progress");
  const sendFile = () => {
    if (!bar.hidden || !input.files.length) return;
    bar.hidden = false;
    document.getElementById("error").hidden = true;
    send(form, new FormData(form), {
      // Once all is sent, the server reads it, and nobody knows for how long.
      progressed: (share) => (share < 1 ? (bar.value = share) : bar.removeAttribute("value")),
      succeeded: (address) => location.assign(address),
      failed: () => (bar.hidden = form.querySelector("details").open = true),
    });
  };
  input.addEventListener("change", sendFile);
  // Choosing a mended file under its old name would be no change.
  input.addEventListener("click", () => (input.value = ""));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    sendFile();
  });
  addEventListener("pageshow", () => (bar.hidden = true));
  addEventListener("dragleave", () => form.classList.remove("over"));
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    form.classList.add("over");
  });
  addEventListener("drop", (event) => {
    const files = event.dataTransfer.files;
    if (!files.length) return;
    event.preventDefault();
    form.classList.remove("over");
    if (files.length > 1) return showError("Drop one file at a time.");
    input.files = files;
    sendFile();
  });
}

// Only the marked parts change, and none of them takes the focus. So focus, scroll and typing stay as they are.
async function follow() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  if (response.status >= 500) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll(UNFINISHED)) {
    const now = fresh.getElementById(part.id);
    if (now) {
      if (!now.isEqualNode(part)) part.replaceWith(now);
    } else if ("reload" in part.dataset) {
      delete part.dataset.live;
      location.reload();
    } else {
      // Newer jobs have pushed it off this page, and its last state would soon be false.
      part.replaceWith(document.createElement("span"));
    }
  }
}

function keepFollowing() {
  if (!document.querySelector(UNFINISHED)) return;
  // A server that restarts is asked again.
  setTimeout(() => follow().catch(() => {}).then(keepFollowing), POLL_MILLISECONDS);
}

// A double click must not start two jobs.
let sentAt = -Infinity;
addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt < 1000) event.preventDefault();
  sentAt = event.timeStamp;
});

for (const time of document.querySelectorAll("time")) {
  time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

const upload = document.getElementById("upload");
if (upload) takeFiles(upload);

const next = document.querySelector("form[data-follows]");
if (next) {
  const button = next.querySelector("button");
  const body = new URLSearchParams([...new FormData(next), ["follows", "true"]]);
  button.disabled = true;
  // This page is replaced, or the back button would lead here and forward again.
  send(next, body, { succeeded: (address) => location.replace(address), failed: () => (button.disabled = false) });
}

keepFollowing();
