// Gives orca pi's events as hooks, and starts a turn when orca rings.
import { randomUUID } from "node:crypto";
import { callHook, listen } from "./call-hook.js";

const settings = {};

export default (pi) => {
  let primer;
  let turn;
  let unheard = false; // The conversation has grown since the model was last called.
  let last; // The model's latest message.
  let notices = "";
  let stopListening;

  const hook = (name, { cwd, sessionManager }, fields = {}) => {
    const conversation = { session_id: sessionManager.getSessionId(), transcript_path: sessionManager.getSessionFile() };
    return callHook(settings, { hook_event_name: name, turn_id: turn, cwd, ...conversation, ...fields });
  };
  const count = (context, usage) => {
    if (!usage) return;
    const tokens = { input: usage.input + usage.cacheRead + usage.cacheWrite, output: usage.output };
    void hook("used", context, { used: { id: randomUUID(), tokens, dollars: usage.cost?.total } });
  };

  pi.on("session_start", (_event, context) => {
    primer = undefined;
    // Anyone can write to the FIFO, so what is written is ignored.
    if (settings.channel) stopListening ??= listen(settings, () => context.isIdle() && pi.sendUserMessage(settings.ring));
  });
  pi.on("session_shutdown", () => {
    stopListening?.();
    stopListening = undefined;
  });
  pi.on("session_compact", (event, context) => {
    primer = undefined;
    count(context, event.compactionEntry?.usage);
  });
  pi.on("before_agent_start", async ({ prompt, systemPrompt }, context) => {
    primer ??= (await hook("start", context)).context;
    [turn, unheard, last] = [randomUUID(), true, undefined];
    const { context: content, shown } = await hook("prompt", context, { prompt });
    if (shown) context.ui.notify(shown, "info");
    const message = content ? { customType: "orca", content, display: false } : undefined;
    return { message, systemPrompt: `${systemPrompt}\n\n${primer ?? ""}` };
  });
  pi.on("before_provider_request", (_event, context) => {
    if (unheard) void hook("request", context);
    unheard = false;
  });
  pi.on("tool_call", async ({ toolName, input }, context) => {
    const answer = await hook("before-tool", context, { tool_name: toolName, tool_input: input });
    if (answer.refusal) return { block: true, reason: answer.refusal };
    if (settings.unattended && toolName === "bash" && !answer.input) return { block: true, reason: "orca could not confine this" };
    Object.assign(input, answer.input);
    if (answer.context) notices += `\n\n${answer.context}`;
  });
  pi.on("tool_result", async ({ content }, context) => {
    const mail = (await hook("after-tool", context)).context ?? "";
    const text = `${notices}\n\n${mail}`.trim();
    notices = "";
    unheard ||= Boolean(mail);
    if (text) return { content: [...content, { type: "text", text }] };
  });
  pi.on("turn_end", ({ message }, context) => {
    last = message;
    count(context, message.usage);
  });
  pi.on("agent_settled", async ({ aborted }, context) => {
    const words = last?.errorMessage ?? last?.content?.map((part) => part.text ?? "").join("");
    const ending = aborted ? "interrupt" : last?.stopReason === "error" ? "failure" : "stop";
    await hook(ending, context, { last_assistant_message: words, unheard });
  });
};
