"""An agent that imports nothing of replaygate, and could be in any language: `--agent-command "python mcp_agent.py"`.

It reads the messages from standard input, takes its tools from an MCP server, and prints its answer.
"""

import asyncio
import json
import os
import sys

from mcp import Client
from openai import AsyncOpenAI
from shop_backend import MODEL, PROMPT


async def answer(messages: list) -> str:
    async with Client(os.environ["REPLAYGATE_MCP_URL"]) as server, AsyncOpenAI() as model:
        tools = [
            {"type": "function", "function": {"name": tool.name, "parameters": tool.input_schema}}
            for tool in (await server.list_tools()).tools
        ]
        while True:
            reply = await model.chat.completions.create(model=MODEL, messages=messages, tools=tools)
            messages.append(message := reply.choices[0].message)
            if not message.tool_calls:
                return message.content
            for call in message.tool_calls:
                result = await server.call_tool(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})


print(asyncio.run(answer([{"role": "system", "content": PROMPT}, *json.load(sys.stdin)])))
