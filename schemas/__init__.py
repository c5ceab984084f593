"""Records, configuration, tokens and the store's layout."""
