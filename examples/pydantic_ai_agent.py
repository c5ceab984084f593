"""A pydantic-ai agent: `--agent pydantic_ai_agent:answer`."""

from pydantic_ai import Agent
from shop_backend import MODEL, PROMPT, get_order, issue_refund

from replaygate.replay.adapters.pydantic_ai import replayable

agent = Agent(f"openai-chat:{MODEL}", system_prompt=PROMPT, tools=[get_order, issue_refund])

answer = replayable(agent)
