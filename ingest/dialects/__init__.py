"""One module per instrumentation convention.

A dialect is a function that takes the attributes it understands out of the dict, and puts them on the span.
"""

from replaygate.ingest.dialects import genai

DIALECTS = (genai.read,)
