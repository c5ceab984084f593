"""A LangGraph agent: `--agent langgraph_agent:answer`."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from shop_backend import MODEL, PROMPT, get_order, issue_refund

from replaygate.replay.adapters.langgraph import replayable

graph = create_agent(ChatOpenAI(model=MODEL), [get_order, issue_refund], system_prompt=PROMPT)

answer = replayable(graph)
