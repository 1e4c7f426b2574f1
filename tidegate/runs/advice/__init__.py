"""What a language model is shown, and which of its words are kept. It decides nothing."""

LABEL = "Advisory, worded by a model"
