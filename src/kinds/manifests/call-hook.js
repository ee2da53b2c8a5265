// Runs `orca hook` for a plugin. Resolves to the hook's answer; one that fails has none.
import { spawn } from "node:child_process";

export const runHook = ({ orca, kind }, payload, signal) =>
  new Promise((resolve) => {
    const child = spawn(orca, ["hook", kind], { stdio: ["pipe", "pipe", "ignore"], signal });
    let output = "";
    child.stdout.setEncoding("utf8").on("data", (text) => (output += text));
    child.on("error", () => resolve({})).stdin.on("error", () => {});
    child.on("close", () => {
      try {
        const { hookSpecificOutput: own, systemMessage: shown, reason: refusal } = JSON.parse(output);
        resolve({ context: own?.additionalContext, input: own?.updatedInput, decision: own?.decision?.behavior, shown, refusal });
      } catch {
        resolve({});
      }
    });
    child.stdin.end(JSON.stringify(payload));
  });

// One at a time, since a hook that nothing waits for could be overtaken by the next turn's.
let last = Promise.resolve();
export const callHook = (settings, payload) => (last = last.then(() => runHook(settings, payload)).catch(() => ({})));

// Calls `ring` with whatever is written to the channel, and returns a function that stops listening.
export const listen = ({ channel }, ring) => {
  const listener = spawn("sh", ["-c", 'exec cat <>"$0"', channel], { stdio: ["ignore", "pipe", "ignore"] });
  listener.stdout.setEncoding("utf8").on("data", ring);
  const stop = () => listener.kill();
  process.on("exit", stop);
  return stop;
};
