// Runs Dataform's CLI on a prepared project, in a task or for dagship, and fails where the CLI exits 0 without working.
//
//   node run.js run|test [--cli FILE] [--vars JSON] [--compile-timeout S] [--run-timeout S] [--actions NAME...] [-- CLI ARGS]
"use strict";
const { spawn } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

const [command, ...rest] = process.argv.slice(2);
const end = rest.includes("--") ? rest.indexOf("--") : rest.length;
const options = {};
let values = [];
for (const word of rest.slice(0, end)) word.startsWith("--") ? (options[word.slice(2)] = values = []) : values.push(word);
const one = (name) => options[name]?.[0];

// A copy of its own, because tasks of different runs can share a worker.
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "dagship-"));
process.on("exit", () => fs.rmSync(scratch, { recursive: true, force: true }));
const project = path.join(scratch, "project");
fs.cpSync(path.join(__dirname, "project"), project, { recursive: true });

// Vars go into the settings file: the CLI's --vars cuts values at , and =.
const file = ["workflow_settings.yaml", "dataform.json"].map((name) => path.join(project, name)).find(fs.existsSync);
const settings = JSON.parse(fs.readFileSync(file, "utf8"));
settings.vars = { ...settings.vars, ...JSON.parse(one("vars") ?? "{}") };
fs.writeFileSync(file, JSON.stringify(settings));

// Without a key in it, the CLI signs in with Google's default credentials.
let credentials = process.env.DAGSHIP_DATAFORM_CREDENTIALS;
if (!credentials) {
  credentials = path.join(scratch, "credentials.json");
  const projectId = settings.defaultProject ?? settings.defaultDatabase;
  fs.writeFileSync(credentials, JSON.stringify({ projectId, location: settings.defaultLocation }));
}

const actions = options.actions ?? [];
const argv = [one("cli") ?? require.resolve("@dataform/cli/bundle.js"), command, project, "--credentials", credentials];
if (one("compile-timeout")) argv.push("--timeout", `${one("compile-timeout")}s`);
if (actions.length) argv.push("--actions", ...actions);
const child = spawn(process.execPath, [...argv, ...rest.slice(end + 1)], { stdio: ["ignore", "pipe", "pipe"] });

let output = "";
let stopped = null;
for (const stream of [child.stdout, child.stderr]) {
  stream.setEncoding("utf8").on("data", (text) => {
    const plain = text.replace(/\x1b\[[0-9;]*m/g, "");
    output += plain;
    process.stdout.write(plain);
  });
}
// On SIGINT the CLI cancels its BigQuery jobs.
function stop(reason) {
  stopped = reason;
  child.kill("SIGINT");
  setTimeout(() => child.kill("SIGKILL"), 20000).unref();
}
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => stop("the run was stopped"));
if (one("run-timeout")) setTimeout(() => stop(`the run took longer than ${one("run-timeout")} s`), one("run-timeout") * 1000).unref();

child.on("close", (code) => {
  const named = new Set(output.split("\n").map((line) => line.match(/: +(\S+\.\S.*?)(?: \[| \(|\s*$)/)?.[1]));
  const missed = actions.filter((name) => !named.has(name) && !named.has(name.split(".").slice(-2).join(".")));
  const idle = command === "run" && !/^Running\.\.\./m.test(output);
  const fault = stopped ?? (code !== 0 ? null : missed.length ? `Dataform did not run ${missed.join(", ")}` : idle ? "Dataform ran nothing" : null);
  if (fault) console.log(`dagship: ${fault}`);
  process.exitCode = fault || code !== 0 ? 1 : 0;
});
