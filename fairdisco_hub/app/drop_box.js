// Gradio runs this once for each box, and gives it element, props, trigger, upload and watch.
// The file stays in the browser, and is sent again whenever a control changes, so the server holds none.
const box = element.querySelector(".drop-box");
const input = box.querySelector("input");
const status = box.querySelector("p");
let file = null;
let latest = null;
let sending = Promise.resolve();

// The style shows a result only in the state "answered", and a file's options only once it is known.
function show(state, text) {
  box.dataset.state = state;
  status.textContent = text;
  status.className = state === "failed" ? "notice alarm" : "";
  status.setAttribute("role", state === "failed" ? "alert" : "status");
}

function send() {
  if (!file) return;
  const sent = file;
  const event = box.hasAttribute("data-known") ? "submit" : "upload";
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  const token = (latest = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(""));
  show("reading", `Reading ${sent.name}…`);
  box.scrollIntoView({ block: "nearest" }); // On a phone, "Audit again" is a screen below its result.
  sending = sending.then(async () => {
    if (token !== latest) return;
    try {
      // Gradio stores a file under its digest and name, which the token makes this upload's own.
      const { path } = await upload(new File([token, sent], token));
      trigger(event, { path, name: sent.name });
    } catch (error) {
      if (token !== latest) return;
      const tooLarge = /size/i.test(error.message);
      const remedy = tooLarge
        ? "it is larger than this app accepts. Make it smaller"
        : "the app cannot be reached, or the file has changed or is a folder. Drop it again";
      show("failed", `${sent.name} was not uploaded: ${remedy}.`);
    }
  });
}

function choose(files) {
  if (!files.length) return;
  box.removeAttribute("data-known");
  file = files.length === 1 ? files[0] : null;
  latest = null;
  if (file) send();
  else show("failed", `That was ${files.length} files. Drop one at a time.`);
}

input.addEventListener("change", () => {
  choose(Array.from(input.files));
  input.value = ""; // Choosing the same file again is then a change too.
});

// The whole page takes a drop for the box that is in sight, since the browser would open the file instead.
for (const name of ["dragover", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!box.offsetParent || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (name === "drop") choose(Array.from(event.dataTransfer.files));
  });
}

box.addEventListener("resend", send);
box.addEventListener("fault", () => {
  if (file) show("failed", `The app failed on ${file.name}. Load the page anew; the app's log may say why.`);
});

// With each result, the server returns the token of the upload that it is for.
watch("value", () => {
  if (props.value !== latest) return;
  box.setAttribute("data-known", "");
  show("answered", "");
});
