"""An agent of the OpenAI Agents SDK: `--agent openai_agents_agent:answer`."""

from agents import Agent, OpenAIChatCompletionsModel, function_tool
from openai import AsyncOpenAI
from shop_backend import MODEL, PROMPT, get_order, issue_refund

from replaygate.replay.adapters.openai_agents import replayable

agent = Agent(
    name="shop",
    instructions=PROMPT,
    model=OpenAIChatCompletionsModel(MODEL, AsyncOpenAI()),
    tools=[function_tool(get_order), function_tool(issue_refund)],
)

answer = replayable(agent)
