"""Text in and out: a task's encoder, and the decoder that gives each fixation a sentence."""
