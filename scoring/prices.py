"""What a model call costs at list prices, from the table that genai-prices ships. Nothing is fetched."""

from functools import lru_cache


@lru_cache(maxsize=4096)
def cost_usd(
    model: str | None, input_tokens: int | None, cached_tokens: int | None, output_tokens: int | None
) -> float | None:
    """None if the price or the usage is unknown. `model` is NAME or PROVIDER:NAME; the input includes the cached."""
    if not model or input_tokens is None or output_tokens is None:
        return None
    from genai_prices import Usage, calc_price

    cached = min(cached_tokens or 0, input_tokens)
    usage = Usage(input_tokens=input_tokens, cache_read_tokens=cached, output_tokens=output_tokens)
    # The prefix names a wire format, which any vendor's model may be served in, so the name alone sets the price.
    name = model.removeprefix("openai:").removeprefix("anthropic:")
    try:
        return float(calc_price(usage, name).total_price)
    except LookupError:
        return None
