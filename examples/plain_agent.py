"""An agent without a framework: `--agent plain_agent:answer`."""

import json

import shop_backend
from openai import OpenAI

from replaygate.replay import tool


@tool
def get_order(order_id: str) -> dict:
    return shop_backend.get_order(order_id)


@tool(side_effect=True, match_on=["order_id", "amount"])
def issue_refund(order_id: str, amount: float) -> dict:
    return shop_backend.issue_refund(order_id, amount)


def definition(name: str, **types: str) -> dict:
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in types.items()}}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


TOOLS = [definition("get_order", order_id="string"), definition("issue_refund", order_id="string", amount="number")]
FUNCTIONS = {"get_order": get_order, "issue_refund": issue_refund}
client = OpenAI()


def answer(messages: list[dict]) -> str:
    messages = [{"role": "system", "content": shop_backend.PROMPT}, *messages]
    while True:
        reply = client.chat.completions.create(model=shop_backend.MODEL, messages=messages, tools=TOOLS)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            try:
                result = json.dumps(FUNCTIONS[call.function.name](**json.loads(call.function.arguments)))
            except TimeoutError as error:
                result = str(error)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
