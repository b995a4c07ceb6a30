// Text from the server goes in through textContent only, so it can never become markup.
const $ = (id) => document.getElementById(id);
const form = $("form");
const pin = () => form.elements.pin.value;
const pinLabel = () => form.querySelector("[name=pin]:checked").dataset.label;

const scopes = { short: "Short wait", daily: "Daily limit", longer: "Longer limit", unknown: "Limit reached" };

let working = false;
let shown = null; // the stop on show, as showStop takes it
let wait = null; // the same, while its countdown runs
let run; // the server's name for this run of the fakes
let changes = 0; // of scenario, each counted as it begins and as it ends

function say(id, text) {
  $(id).textContent = text ?? "";
  $(id).hidden = !text;
}

function show(state) {
  for (const section of $("output").children) section.hidden = section.id !== state;
  if (state !== "stop") shown = wait = null;
  working = state === "working";
  $("status").textContent = working ? "Reading the message" : "";
  save();
  refresh();
}

// save keeps what a reload must not lose, for this tab only.
function save() {
  try {
    sessionStorage.triage = JSON.stringify({ message: $("message").value, pin: pin(), shown });
  } catch {
    // The viewer has switched storage off.
  }
}

function restore() {
  let saved;
  try {
    saved = JSON.parse(sessionStorage.triage);
  } catch {
    return; // Nothing was saved.
  }
  $("message").value = saved.message;
  form.elements.pin.value = saved.pin;
  if (saved.shown && saved.shown.run === run) showStop(saved.shown);
}

// refresh brings the countdown and the controls up to date.
function refresh() {
  const left = wait ? Math.max(0, Math.ceil((wait.until - Date.now()) / 1000)) : 0;
  const held = left > 0 && (wait.own || wait.choice.pin === pin());
  $("submit").disabled = $("retry").disabled = working || held;
  $("scenario").disabled = working;
  $("mode-hint").textContent = pin()
    ? `Only ${pinLabel()} will see your message.`
    : "If one provider is limited, the next one answers.";
  if (!wait) return;
  $("countdown").textContent = left ? clockText(left) : "Ready";
  $("progress").value = Math.min(1, (Date.now() - wait.since) / (wait.until - wait.since));
  if (!left) {
    wait = null;
    $("stop").dataset.kind = "ready";
    say("stop-title", "You can try again");
    say("stop-message", "The wait is over.");
    $("status").textContent = "You can try again now.";
  }
}

function clockText(seconds) {
  const two = (n) => String(n).padStart(2, "0");
  const [d, h, m] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (d) return `${d} d ${h} h`;
  return h ? `${h}:${two(m)}:${two(seconds % 60)}` : `${m}:${two(seconds % 60)}`;
}

// localTime is in the viewer's own zone and language, with the day unless that is today.
function localTime(date) {
  const today = date.toDateString() === new Date().toDateString();
  const day = today ? {} : { weekday: "short", month: "short", day: "numeric" };
  return date.toLocaleString([], { ...day, hour: "numeric", minute: "2-digit", second: "2-digit", timeZoneName: "short" });
}

function showAnswer(answer) {
  for (const field of ["topic", "mood", "urgency", "summary", "reply"]) $(field).textContent = answer[field];
  say("answered-by", `Answered by ${answer.provider}`);
  say("cost", `${answer.tokens.toLocaleString()} tokens · ${answer.seconds.toFixed(1)} s`);
  say("fell-back", answer.instead_of && `${answer.instead_of} is limited, so ${answer.provider} stood in.`);
  show("answer");
  $("answered-by").focus();
}

// stopOf describes a failed reply to a request that was made with this choice of provider.
function stopOf({ body, headers }, choice = {}) {
  const since = Date.now();
  // Retry-After is right even if the viewer's clock is not.
  const retryAfter = Number(headers?.get("Retry-After"));
  const until = retryAfter ? since + retryAfter * 1000 : Date.parse(body.ready_at);
  return { stop: body, own: headers?.has("Own-Limit"), choice, since, until, run };
}

function titleOf({ stop, own, choice }) {
  if (!stop.scope) return "That did not work";
  if (own) return "This demo has spent its own budget";
  return choice.label ? `${choice.label} is at its limit` : "No provider is free right now";
}

// showStop shows the JSON of Blocker.ServeHTTP.
function showStop(failure) {
  const { stop } = failure;
  shown = failure;
  wait = stop.ready_at ? failure : null;
  const limited = Boolean(stop.scope);
  $("stop").dataset.kind = limited ? "limit" : "error";
  say("scope", limited ? scopes[stop.scope] : "Not finished");
  say("stop-title", titleOf(failure));
  // The server's message gives the wait too, and would go stale beside a countdown.
  const advice = stop.alternate ? `Wait for it, or carry on with ${stop.alternate_label}.` : "Your message will stay here while you wait.";
  say("stop-message", limited && stop.ready_at ? advice : stop.message);

  $("clock").hidden = !limited && !stop.ready_at;
  $("progress").hidden = !stop.ready_at;
  if (stop.ready_at) {
    say("ready-at", `Ready at ${localTime(new Date(stop.ready_at))}`);
  } else {
    say("countdown", "Unknown");
    say("ready-at", "No ready time was given.");
  }

  say("switch", stop.alternate && `Use ${stop.alternate_label} now`);
  $("switch").value = stop.alternate ?? "";
  show("stop");
  $("stop-title").focus();
}

async function call(path, fields) {
  try {
    const response = await fetch(path, fields && { method: "POST", body: new URLSearchParams(fields) });
    return { ok: response.ok, body: await response.json(), headers: response.headers };
  } catch {
    return { ok: false, body: { message: "The server could not be reached. Check your connection." } };
  }
}

// follow shows what the fakes are doing. A stop from an earlier run of them has lost its meaning.
function follow(setup) {
  run = setup.run;
  if ($("scenario").value !== setup.scenario) $("scenario").value = setup.scenario;
  if (shown && shown.run !== run) show("idle");
}

// poll notices a scenario that has ended, or that another visitor has changed.
async function poll() {
  const before = changes;
  const reply = await call("api/setup");
  if (reply.ok && changes === before && changes % 2 === 0) follow(reply.body);
  setTimeout(poll, 1000);
}

form.addEventListener("input", save);
form.addEventListener("change", refresh);
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const choice = { pin: pin(), label: pinLabel() };
  show("working");
  const reply = await call("api/triage", new FormData(form));
  if (reply.ok) showAnswer(reply.body);
  else showStop(stopOf(reply, choice));
});

$("retry").addEventListener("click", () => form.requestSubmit());
$("switch").addEventListener("click", () => {
  form.elements.pin.value = $("switch").value;
  form.requestSubmit();
});

$("scenario").addEventListener("change", async () => {
  changes++;
  const reply = await call("api/scenario", { name: $("scenario").value });
  changes++;
  if (!reply.ok) return showStop(stopOf(reply));
  follow(reply.body);
  show("idle");
});

const setup = await call("api/setup");
if (setup.ok) {
  for (const { name, label } of setup.body.providers) {
    const segment = $("providers").firstElementChild.cloneNode(true);
    const [input, text] = segment.children;
    Object.assign(input, { value: name, checked: false });
    text.textContent = input.dataset.label = label;
    $("providers").append(segment);
  }
  for (const { name, label } of setup.body.scenarios ?? []) $("scenario").add(new Option(label, name));
  $("simulate").hidden = !setup.body.scenarios;
  follow(setup.body);
  restore();
  refresh();
  if (setup.body.scenarios) setTimeout(poll, 1000);
} else {
  restore();
  showStop(stopOf(setup));
}
setInterval(() => wait && refresh(), 250);
