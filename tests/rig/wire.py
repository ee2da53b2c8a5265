"""The four model APIs, as far as the agent CLIs need them: reading a request, streaming an answer."""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass
class Call:
    """A tool call. The tool `shell` stands for each API's own shell tool."""

    tool: str
    args: Json


@dataclass
class Used:
    """The tokens that an answer says it took. Part of the input was cached."""

    input: int
    output: int
    cached: int = 7


@dataclass
class Heard:
    """One request. Each item is `told` (prompts and hooks), `said` (the model's own) or `result`."""

    session: str
    main: bool  # false for titles, suggestions and summaries
    items: list[tuple[str, str]] = field(default_factory=list)
    time: float = 0.0
    api: str = ""
    body: Json = field(default_factory=dict)
    used: Used | None = None

    def add(self, role: str, content: Any) -> None:
        blocks = [content] if isinstance(content, str) else [b.get("text", "") for b in content or []]
        source = {"assistant": "said", "model": "said", "tool": "result"}.get(role, "told")
        self.items += [(source, text) for text in blocks if text]

    @property
    def text(self) -> str:
        """All that the model was given, without its own words."""
        return "\n".join(text for source, text in self.items if source != "said")

    @property
    def results(self) -> list[str]:
        return [text for source, text in self.items if source == "result"]


def sse(payload: Json, named: bool = False) -> str:
    return (f"event: {payload['type']}\n" if named else "") + f"data: {json.dumps(payload)}\n\n"


def fresh(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:20]


def read_anthropic(body: Json, _session: str) -> Heard:
    heard = Heard(json.dumps(body.get("metadata")), bool(body.get("tools")))
    heard.add("system", body.get("system"))
    for message in body["messages"]:
        content = message["content"]
        for block in [{"text": content}] if isinstance(content, str) else content:
            if block.get("type") == "tool_result":
                heard.add("tool", block.get("content") or "(nothing)")
            else:
                heard.add(message["role"], block.get("text") or json.dumps(block.get("input")))
    latest = " ".join(text for _, text in heard.items[-3:])
    heard.main &= "[SUGGESTION MODE" not in latest and "create a detailed summary of" not in latest
    return heard


def answer_anthropic(words: Iterable[str], call: Call | None, used: Used) -> Iterator[str]:
    def block(index: int, start: Json, deltas: Iterable[Json]) -> Iterator[Json]:
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}

    def events() -> Iterator[Json]:
        usage = {"input_tokens": used.input - used.cached - 3, "cache_read_input_tokens": used.cached}
        usage |= {"cache_creation_input_tokens": 3, "output_tokens": 1}
        opening = {"id": fresh("msg_"), "type": "message", "role": "assistant", "model": "mock"}
        yield {"type": "message_start", "message": {**opening, "content": [], "usage": usage}}
        if call:
            name = "Bash" if call.tool == "shell" else call.tool
            args = {key: value for key, value in call.args.items() if key != "escalate"}
            start = {"type": "tool_use", "id": fresh("toolu_"), "name": name, "input": {}}
            yield from block(0, start, [{"type": "input_json_delta", "partial_json": json.dumps(args)}])
        else:
            yield from block(0, {"type": "text", "text": ""}, ({"type": "text_delta", "text": w} for w in words))
        reason = "tool_use" if call else "end_turn"
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": reason},
            "usage": usage | {"output_tokens": used.output},
        }
        yield {"type": "message_stop"}

    return (sse(event, named=True) for event in events())


def read_responses(body: Json, _session: str) -> Heard:
    heard = Heard(str(body.get("prompt_cache_key")), not (body.get("text") or {}).get("format"))
    for item in body["input"]:
        if "output" in item:
            heard.add("tool", item["output"] or "(nothing)")
        elif "call_id" in item:
            heard.add("assistant", item.get("arguments") or item.get("input"))
        else:
            heard.add(item.get("role", "assistant"), item.get("content"))
    heard.main &= "CONTEXT CHECKPOINT COMPACTION" not in heard.items[-1][1]
    return heard


def answer_responses(words: Iterable[str], call: Call | None, used: Used) -> Iterator[str]:
    def events() -> Iterator[Json]:
        usage: Json = {
            "input_tokens": used.input,
            "output_tokens": used.output,
            "total_tokens": used.input + used.output,
        }
        usage |= {
            "input_tokens_details": {"cached_tokens": used.cached},
            "output_tokens_details": {"reasoning_tokens": 2},
        }
        response = {"id": fresh("resp_"), "usage": usage}
        yield {"type": "response.created", "response": response}
        item: Json = {"type": "message", "role": "assistant", "id": fresh("msg_"), "content": []}
        if call:
            args = {"cmd": call.args.get("command"), "yield_time_ms": 30000}
            if call.args.get("escalate"):
                args |= {"sandbox_permissions": "require_escalated", "justification": "For a test"}
            item = {"type": "function_call", "call_id": fresh("call_"), "name": "exec_command"}
            item["arguments"] = json.dumps(args)
            if call.tool != "shell":
                namespace, name = call.tool.split(".")
                item |= {"namespace": namespace, "name": name, "arguments": json.dumps(call.args)}
        else:
            yield {"type": "response.output_item.added", "item": item}
            said = ""
            for word in words:
                said += word
                yield {"type": "response.output_text.delta", "delta": word}
            item["content"] = [{"type": "output_text", "text": said}]
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": response}

    return (sse(event, named=True) for event in events())


def read_gemini(body: Json, _session: str) -> Heard:
    contents = body.get("contents", [])
    heard = Heard(json.dumps(contents[:1])[:2000], bool(body.get("tools")))
    heard.add("system", body.get("systemInstruction", {}).get("parts"))
    for message in contents:
        for part in message["parts"]:
            if "functionResponse" in part:
                heard.add("tool", "\n".join(map(str, part["functionResponse"]["response"].values())))
            else:
                heard.add(message.get("role", "user"), part.get("text") or json.dumps(part))
    return heard


def gemini_usage(used: Used) -> Json:
    usage = {"promptTokenCount": used.input, "cachedContentTokenCount": used.cached, "thoughtsTokenCount": 2}
    return usage | {"candidatesTokenCount": used.output - 2, "totalTokenCount": used.input + used.output}


def answer_gemini(words: Iterable[str], call: Call | None, used: Used) -> Iterator[str]:
    def chunk(part: Json, **more: str) -> str:
        candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, **more}
        return sse({"candidates": [candidate], "usageMetadata": gemini_usage(used)})

    last: Json = {"text": ""}
    if call:
        shell = {"name": "run_shell_command", "args": {"command": call.args.get("command")}}
        function = shell if call.tool == "shell" else {"name": call.tool, "args": call.args}
        last = {"functionCall": function, "thoughtSignature": "dGVzdA=="}
    else:
        yield from (chunk({"text": word}) for word in words)
    yield chunk(last, finishReason="STOP")


def read_chat(body: Json, session: str) -> Heard:
    """Without an id from its agent, a conversation is known by the name in its primer, or else by its kind."""
    heard = Heard(session or body.get("prompt_cache_key", ""), False)
    for message in body["messages"]:
        heard.add(message["role"], message.get("content") or json.dumps(message.get("tool_calls")))
    is_aider = "Act as an expert software developer" in heard.items[0][1]
    heard.main = (len(body.get("tools") or []) > 1 or is_aider) and "[SUGGESTION MODE" not in heard.items[-1][1]
    name = re.search(r"You are ([\w-]+), (?:a worker|lead)", heard.text)
    heard.session = heard.session or (name[1] if name else heard.items[0][1][:60])
    return heard


def shell_call(body: Json, command: str) -> Call | str:
    """As the agent that made a chat request takes it. One with no tools takes it from the text."""
    for tool in (tool["function"] for tool in body.get("tools") or []):
        if tool["name"].lower() in ("bash", "run_shell_command"):
            described = {"description": "For a test"} if "description" in tool["parameters"]["properties"] else {}
            return Call(tool["name"], {"command": command} | described)
    return f"```bash\n{command}\n```\n"


def answer_chat(words: Iterable[str], call: Call | None, used: Used) -> Iterator[str]:
    own = fresh("chat_")

    def chunk(delta: Json, finish: str | None = None) -> str:
        return sse({"id": own, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    if call:
        name, args = call.tool, json.dumps(call.args)
        tool = {"index": 0, "id": fresh("call_"), "type": "function", "function": {"name": name, "arguments": args}}
        yield chunk({"role": "assistant", "tool_calls": [tool]})
    else:
        yield from (chunk({"role": "assistant", "content": word}) for word in words)
    yield chunk({}, "tool_calls" if call else "stop")
    usage: Json = {"prompt_tokens": used.input, "completion_tokens": used.output}
    usage |= {
        "prompt_tokens_details": {"cached_tokens": used.cached},
        "completion_tokens_details": {"reasoning_tokens": 2},
    }
    yield sse({"id": own, "choices": [], "usage": usage})
    yield "data: [DONE]\n\n"


Reader = Callable[[Json, str], Heard]
Writer = Callable[[Iterable[str], Call | None, Used], Iterator[str]]

# By a part of the path: the first kind that speaks it, and its two halves.
APIS: dict[str, tuple[str, Reader, Writer]] = {
    "/v1/messages": ("claude", read_anthropic, answer_anthropic),
    "/v1/responses": ("codex", read_responses, answer_responses),
    ":streamGenerateContent": ("gemini", read_gemini, answer_gemini),
    "/chat/completions": ("opencode", read_chat, answer_chat),
}
