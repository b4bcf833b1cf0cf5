"""How each client's model API says a step: its tool calls, and the event stream around them."""

import itertools
import json
import os

from tests.support.agent_clients.script import (
    FailingCall,
    Read,
    Shell,
    SubAgent,
    Text,
    Tool,
    Write,
)

_numbers = itertools.count(1)


def _event_stream(events):
    return "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)


class Protocol:
    """One model API. `prompt_for(script)` gives the prompt that starts a sub-agent on a script."""

    def __init__(self, workspace, prompt_for):
        self.workspace, self.prompt_for = workspace, prompt_for

    def full(self, path):
        return os.path.join(self.workspace, path)

    def turns(self, script, *, subagent):
        """The script as this client needs it, with a list of steps for each turn."""
        return [turn if isinstance(turn, list) else [turn] for turn in script]


class Messages(Protocol):
    """Anthropic's Messages API, for Claude Code."""

    def offers_tools(self, request):
        return bool(request.get("tools"))

    def prompts(self, request):
        return request["messages"][0]

    def call(self, step):
        match step:
            case Shell(command):
                return "Bash", {"command": command}
            case Write(path, text):
                return "Write", {"file_path": self.full(path), "content": text}
            case Read(path) | FailingCall(path):
                return "Read", {"file_path": self.full(path)}
            case SubAgent(script):
                task = {"description": "Help", "prompt": self.prompt_for(script)}
                return "Agent", task | {
                    "subagent_type": "general-purpose",
                    "run_in_background": False,
                }
            case Tool(name, arguments):
                return name, arguments

    def answer(self, request, steps):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{next(_numbers)}", "type": "message", "role": "assistant"}
        message |= {"model": request["model"], "content": [], "usage": usage}
        events = [{"type": "message_start", "message": message}]
        for index, step in enumerate(steps):
            if isinstance(step, Text):
                block = {"type": "text", "text": ""}
                delta = {"type": "text_delta", "text": step.text}
            else:
                name, arguments = self.call(step)
                block = {"type": "tool_use", "id": f"toolu_{next(_numbers)}", "name": name}
                block["input"] = {}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
            events += [
                {"type": "content_block_start", "index": index, "content_block": block},
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            ]
        stop = {"stop_reason": "end_turn" if isinstance(steps[-1], Text) else "tool_use"}
        events += [{"type": "message_delta", "delta": stop, "usage": usage}]
        return _event_stream([*events, {"type": "message_stop"}])


class Responses(Protocol):
    """OpenAI's Responses API, for Codex. Its models call tools from JavaScript, through `exec`."""

    WAIT = Tool("wait_agent", {"timeout_ms": 60_000})

    def offers_tools(self, request):
        return bool(request.get("tools")) or any("tools" in item for item in request["input"])

    def prompts(self, request):
        return [
            item
            for item in request["input"]
            if item.get("role") == "user" or item.get("type") == "agent_message"
        ]

    def turns(self, script, *, subagent):
        turns = []
        for turn in super().turns(script, subagent=subagent):
            turns += [turn] + [[self.WAIT] for step in turn if isinstance(step, SubAgent)]
        return turns

    def item(self, step):
        match step:
            case Text(text):
                content = [{"type": "output_text", "text": text}]
                return {"type": "message", "role": "assistant", "content": content}
            case Shell(command):
                return self.wrapped("exec_command", {"cmd": command, "yield_time_ms": 30_000})
            case Read(path):
                return self.item(Shell(f"cat '{path}'"))
            case Write(path, text):
                lines = "".join(f"+{line}\n" for line in text.splitlines())
                return self.patch(f"*** Add File: {path}\n{lines}")
            case FailingCall(path):
                return self.patch(f"*** Update File: {path}\n@@\n-old\n+new\n")
            case SubAgent(script):
                task = {"task_name": f"helper_{next(_numbers)}", "fork_turns": "none"}
                return self.collaboration(
                    "spawn_agent", task | {"message": self.prompt_for(script)}
                )
            case Tool(name, arguments):
                return (self.collaboration if step == self.WAIT else self.wrapped)(name, arguments)

    def patch(self, body):
        return self.wrapped("apply_patch", f"*** Begin Patch\n{body}*** End Patch")

    def wrapped(self, name, arguments):
        code = f"text(await tools.{name}({json.dumps(arguments)}))"
        item = {"type": "custom_tool_call", "name": "exec", "input": code}
        return item | {"call_id": f"call_{next(_numbers)}"}

    def collaboration(self, name, arguments):
        item = {"type": "function_call", "namespace": "collaboration", "name": name}
        return item | {"arguments": json.dumps(arguments), "call_id": f"call_{next(_numbers)}"}

    def answer(self, request, steps):
        response = {"id": f"resp_{next(_numbers)}"}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        return _event_stream(
            [
                {"type": "response.created", "response": response},
                *({"type": "response.output_item.done", "item": self.item(s)} for s in steps),
                {"type": "response.completed", "response": response | {"usage": usage}},
            ]
        )


class GenerateContent(Protocol):
    """Google's Gemini API, for Gemini CLI."""

    def offers_tools(self, request):
        return any(tool.get("functionDeclarations") for tool in request.get("tools", ()))

    def prompts(self, request):
        turns = (turn for turn in request["contents"] if turn["role"] == "user")
        return [part.get("text") for turn in turns for part in turn["parts"]]

    def turns(self, script, *, subagent):
        end = [Tool("complete_task", {"result": {"response": "Done."}})] if subagent else []
        return super().turns([*script, *end], subagent=subagent)

    def call(self, step):
        match step:
            case Shell(command):
                return "run_shell_command", {"command": command}
            case Write(path, text):
                return "write_file", {"file_path": path, "content": text}
            case Read(path) | FailingCall(path):
                return "read_file", {"file_path": path}
            case SubAgent(script):
                task = {"agent_name": "generalist", "prompt": self.prompt_for(script)}
                return "invoke_agent", task
            case Tool(name, arguments):
                return name, arguments

    def part(self, step):
        if isinstance(step, Text):
            return {"text": step.text}
        name, arguments = self.call(step)
        return {"functionCall": {"name": name, "args": arguments}}

    def answer(self, request, steps):
        content = {"role": "model", "parts": [self.part(step) for step in steps]}
        chunk = {
            "candidates": [{"content": content, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2},
        }
        return f"data: {json.dumps(chunk)}\n\n"
